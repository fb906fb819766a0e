include(CMakeFindDependencyMacro)
# FindThreads needs C or C++, which a project in CUDA alone has not enabled.
if(NOT CMAKE_CXX_COMPILER_LOADED AND NOT CMAKE_C_COMPILER_LOADED)
  enable_language(CXX)
endif()
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/odefuse-targets.cmake)
