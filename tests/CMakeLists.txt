include(GoogleTest)
option(ODEFUSE_SANITIZED "A slow build: smaller ensembles, and only the tests that run the library" OFF)

add_library(test_settings INTERFACE)
target_link_libraries(test_settings INTERFACE odefuse_development GTest::gtest_main)
target_compile_definitions(test_settings INTERFACE ODEFUSE_TEST_SANITIZED=$<BOOL:${ODEFUSE_SANITIZED}>)

function(add_gtest name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE test_settings)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT ${test_timeout})
endfunction()

# The typed suites. Files in backend/ are compiled for each backend, and those in cases/ run on all through them.
file(GLOB backend_sources CONFIGURE_DEPENDS backend/*.cpp)
file(GLOB case_sources CONFIGURE_DEPENDS cases/*.cpp)
set_source_files_properties(${case_sources} PROPERTIES COMPILE_OPTIONS -O0)

if(with_cuda)
  add_gtest(cuda_tests ${case_sources} cuda/runtime_test.cu $<$<BOOL:${cuda_will_run}>:cuda/embed_test.cu>)
  set(cuda_sources ${backend_sources})
  if(NOT cuda_will_run)
    # Tests that can only be skipped are not worth minutes of compiling. The presets simulator and gpu build them all.
    list(FILTER cuda_sources INCLUDE REGEX "/zoo_[^/]*$")
    target_compile_definitions(cuda_tests PRIVATE ODEFUSE_TEST_UNRUN)
  endif()
  foreach(source IN LISTS cuda_sources)
    wrap_for_nvcc(wrapper ${source})
    target_sources(cuda_tests PRIVATE ${wrapper})
  endforeach()
  target_compile_definitions(cuda_tests PRIVATE ODEFUSE_TEST_CUDA)
  target_compile_options(cuda_tests PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:${unrun_kernel_flags}>)
  if(MPI_CXX_FOUND)
    add_executable(mpi_cuda_test cuda/mpi_test.cu)
    target_link_libraries(mpi_cuda_test PRIVATE test_settings MPI::MPI_CXX)
    add_mpi_test(Cuda.MpiRanks 2 mpi_cuda_test)
  endif()
else()
  add_test(NAME Cuda.Suites COMMAND ${CMAKE_COMMAND} -E echo "built without nvcc")
  set_tests_properties(Cuda.Suites PROPERTIES SKIP_REGULAR_EXPRESSION "without nvcc")
endif()
if(ODEFUSE_CUDA_ONLY)
  return()
endif()

add_library(emulated_gpu_objects OBJECT ${backend_sources})
target_link_libraries(emulated_gpu_objects PRIVATE test_settings)
target_compile_definitions(emulated_gpu_objects PRIVATE ODEFUSE_TEST_EMULATED)
target_compile_options(emulated_gpu_objects PRIVATE $<$<NOT:$<BOOL:${ODEFUSE_SANITIZED}>>:${quick_flags}>)
add_gtest(backend_tests ${backend_sources} ${case_sources} $<TARGET_OBJECTS:emulated_gpu_objects>)

file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.cpp)
if(ODEFUSE_SANITIZED)
  # Long solves that exercise no code of their own, and limits that a sanitizer would pass.
  list(FILTER unit_sources EXCLUDE REGEX "tolerance_test|sensitivity_test|limits_test|many_numbers_test")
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
file(GLOB search_sources CONFIGURE_DEPENDS search/*.cpp)
add_gtest(search_test ${search_sources})
set_source_files_properties(${search_sources} PROPERTIES COMPILE_OPTIONS "${quick_flags}")

# Full optimisation is for the suites on bit reproducibility, on the reference problems and on large ensembles.
list(FILTER unit_sources EXCLUDE REGEX "tolerance_test|number_test|right_hand_side_test")
set_source_files_properties(${unit_sources} backend/zoo_events.cpp backend/zoo_float.cpp backend/zoo_fixed.cpp
                            backend/advance_test.cpp backend/own_switch_test.cpp backend/sign_test.cpp
                            backend/stiff_trap_test.cpp backend/coincidence_test.cpp
                            backend/own_jacobian_test.cpp backend/recording_test.cpp
                            backend/derivative_test.cpp backend/output_test.cpp threads_test.cpp interop/write_files.cpp
                            PROPERTIES COMPILE_OPTIONS "${quick_flags}")

if(MPI_CXX_FOUND)
  add_executable(mpi_test interop/mpi_test.cpp)
  target_link_libraries(mpi_test PRIVATE test_settings MPI::MPI_CXX)
  foreach(ranks 1 2 3)
    add_mpi_test(Mpi.Ranks${ranks} ${ranks} mpi_test)
  endforeach()
endif()

function(add_pytest name file)
  add_test(NAME ${name} COMMAND ${ODEFUSE_PYTHON} -m pytest -q -rs -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/${file}
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set(environment CXX=${CMAKE_CXX_COMPILER} NVCC=$<$<BOOL:${with_cuda}>:${CMAKE_CUDA_COMPILER}> ${ARGN})
  # Some of these run a compiler several times. conftest.py limits each run.
  math(EXPR timeout "3 * ${test_timeout}")
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" COST 100 TIMEOUT ${timeout}
                                          SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped in")
endfunction()

if(ODEFUSE_PYTHON)
  add_executable(write_files interop/write_files.cpp)
  target_link_libraries(write_files PRIVATE odefuse_development)
  add_pytest(Files interop/test_files.py ODEFUSE_WRITE_FILES=$<TARGET_FILE:write_files>)
  add_pytest(CompileErrors tools/test_compile.py)
  add_pytest(Kernels tools/test_kernels.py)
  add_pytest(Layout tools/test_layout.py)
  add_pytest(MaskSpills tools/test_mask_spills.py)
  add_pytest(GpuSteps tools/test_gpu_steps.py)
  if(has_cantera AND ODEFUSE_EXAMPLES)
    add_pytest(Cantera tools/test_cantera.py ODEFUSE_IGNITION=$<TARGET_FILE:ignition>)
  endif()
  if(xla_include_dir AND ODEFUSE_EXAMPLES)
    add_pytest(Jax interop/test_jax.py ODEFUSE_JAX_LIBRARY=$<TARGET_FILE:jax_boltzmann>)
  endif()
endif()
