include(GoogleTest)
option(ODEFUSE_SANITIZED "A slow build: smaller ensembles, and only the tests that run the library" OFF)

add_library(test_settings INTERFACE)
target_link_libraries(test_settings INTERFACE odefuse_development GTest::gtest_main)
target_compile_definitions(test_settings INTERFACE ODEFUSE_TEST_SANITIZED=$<BOOL:${ODEFUSE_SANITIZED}>
                                                   $<$<BOOL:${with_cuda}>:ODEFUSE_TEST_CUDA>)

function(add_gtest name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE test_settings)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_TYPES PROPERTIES TIMEOUT 600)
endfunction()

# The typed suites. Files in backend/ are compiled for each backend, and those in cases/ run on all through them.
file(GLOB backend_sources CONFIGURE_DEPENDS backend/*.cpp)
file(GLOB case_sources CONFIGURE_DEPENDS cases/*.cpp)
add_library(emulated_gpu_objects OBJECT ${backend_sources})
target_link_libraries(emulated_gpu_objects PRIVATE test_settings)
target_compile_definitions(emulated_gpu_objects PRIVATE ODEFUSE_TEST_EMULATED)
target_compile_options(emulated_gpu_objects PRIVATE $<$<NOT:$<BOOL:${ODEFUSE_SANITIZED}>>:-Og>)
set_source_files_properties(${case_sources} PROPERTIES COMPILE_OPTIONS -O0)
add_gtest(backend_tests ${backend_sources} ${case_sources} $<TARGET_OBJECTS:emulated_gpu_objects>)
if(with_cuda)
  target_sources(backend_tests PRIVATE support/cuda_available.cu)
  foreach(source IN LISTS backend_sources)
    odefuse_as_cuda(wrapper ${source})
    target_sources(backend_tests PRIVATE ${wrapper})
  endforeach()
endif()

file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.cpp)
if(ODEFUSE_SANITIZED)
  # Long solves that exercise no code of their own.
  list(FILTER unit_sources EXCLUDE REGEX "tolerance_test|sensitivity_test")
endif()
if(NOT TARGET Eigen3::Eigen)
  message(FATAL_ERROR "The tests need Eigen 3. ./dev test installs it.")
endif()
add_gtest(unit_tests ${unit_sources})
target_link_libraries(unit_tests PRIVATE Eigen3::Eigen)
add_gtest(threads_test threads_test.cpp)

if(ODEFUSE_SANITIZED)
  add_executable(table_fuzzer EXCLUDE_FROM_ALL tools/table_fuzzer.cpp)
  target_link_libraries(table_fuzzer PRIVATE odefuse_development)
  target_compile_options(table_fuzzer PRIVATE -O1 -fsanitize=fuzzer)
  target_link_options(table_fuzzer PRIVATE -fsanitize=fuzzer)
  return()
endif()

add_gtest(allocation_test allocation_test.cpp)

# Full optimisation is for the suites on bit reproducibility and the reference problems. The rest compile faster.
file(GLOB lightly_optimised unit/*.cpp)
list(APPEND lightly_optimised backend/zoo_events.cpp backend/zoo_float_and_fixed.cpp backend/derivative_test.cpp
     backend/output_test.cpp threads_test.cpp interop/write_files.cpp)
set_source_files_properties(${lightly_optimised} PROPERTIES COMPILE_OPTIONS -Og)

if(MPI_CXX_FOUND)
  add_executable(mpi_test interop/mpi_test.cpp)
  target_link_libraries(mpi_test PRIVATE test_settings MPI::MPI_CXX)
  foreach(ranks 1 2 3)
    add_test(NAME Mpi.Ranks${ranks} COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${ranks} $<TARGET_FILE:mpi_test>)
    set_tests_properties(Mpi.Ranks${ranks} PROPERTIES ENVIRONMENT "${mpi_environment}" PROCESSORS 2 TIMEOUT 300)
  endforeach()
endif()

function(add_pytest name file)
  add_test(NAME ${name} COMMAND ${ODEFUSE_PYTHON} -m pytest -q -rs -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/${file}
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set(environment CXX=${CMAKE_CXX_COMPILER} NVCC=$<$<BOOL:${with_cuda}>:${CMAKE_CUDA_COMPILER}> ${ARGN})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" COST 100
                                          SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped in")
endfunction()

if(ODEFUSE_PYTHON)
  add_executable(write_files interop/write_files.cpp)
  target_link_libraries(write_files PRIVATE odefuse_development)
  add_pytest(Files interop/test_files.py ODEFUSE_WRITE_FILES=$<TARGET_FILE:write_files>)
  add_pytest(CompileErrors tools/test_compile.py)
  add_pytest(Kernels tools/test_kernels.py)
  add_pytest(Layout tools/test_layout.py)
  if(xla_include_dir AND ODEFUSE_EXAMPLES)
    add_pytest(Jax interop/test_jax.py ODEFUSE_JAX_LIBRARY=$<TARGET_FILE:jax_boltzmann>)
  endif()
endif()
