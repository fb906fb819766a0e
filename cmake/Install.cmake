# The installed package and the CPack archive.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_DATADIR}/cmake/odefuse)
install(TARGETS odefuse EXPORT odefuse-targets)
install(EXPORT odefuse-targets NAMESPACE odefuse:: DESTINATION ${package_dir})
install(DIRECTORY include/odefuse DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})

# Every release keeps the earlier ones' interface, so any newer version will do.
write_basic_package_version_file(${PROJECT_BINARY_DIR}/odefuse-config-version.cmake
                                 COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
install(FILES cmake/odefuse-config.cmake cmake/odefuse-cuda.cmake ${PROJECT_BINARY_DIR}/odefuse-config-version.cmake
        DESTINATION ${package_dir})

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME odefuse-${PROJECT_VERSION})
  include(CPack)
endif()
