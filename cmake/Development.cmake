# What the tests, examples and benchmarks share. None of it reaches a consumer.
include(CheckCXXCompilerFlag)
include(CheckLanguage)

option(ODEFUSE_CUDA "Build the CUDA code if nvcc is found" ON)
option(ODEFUSE_CUDA_ONLY "Build only what runs on a GPU, with optimised kernels even if this machine has none" OFF)
option(ODEFUSE_NATIVE "Compile for this machine's instruction set" ON)
option(ODEFUSE_WERROR "Treat warnings as errors" OFF)
set(ODEFUSE_DEPS "" CACHE PATH "A folder made by ./dev deps, used in place of the system's libraries")
set(ODEFUSE_GOOGLETEST "" CACHE PATH "GoogleTest's source, for a compiler that cannot link the system's build of it")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

if(ODEFUSE_CUDA)
  check_language(CUDA)
endif()
set(with_cuda OFF)
if(ODEFUSE_CUDA AND CMAKE_CUDA_COMPILER)
  set(with_cuda ON)
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                  OUTPUT_VARIABLE capabilities ERROR_QUIET)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(architecture 90)
    if(capabilities MATCHES "^([0-9]+)\\.([0-9])")
      set(architecture ${CMAKE_MATCH_1}${CMAKE_MATCH_2})
    endif()
    # A bare number embeds machine code and PTX, which the driver can compile for any newer GPU.
    set(CMAKE_CUDA_ARCHITECTURES ${architecture} CACHE STRING "GPU architectures")
  endif()
  enable_language(CUDA)
  add_custom_target(cuda_code)  # what the tests with the label cuda need
  if(ODEFUSE_CUDA_ONLY OR capabilities MATCHES "^[0-9]")
    set(cuda_will_run ON)
  endif()
  # Kernels that will not run need only compile. Those whose registers are counted are built apart.
  if(NOT cuda_will_run AND CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
    set(unrun_kernel_flags -Ofc=max)
  endif()
elseif(ODEFUSE_CUDA_ONLY)
  unset(CMAKE_CUDA_COMPILER CACHE)
  message(FATAL_ERROR "This build needs nvcc, and CMake found none that works. Install the CUDA toolkit, or load its module.")
endif()

# Seconds after which a test counts as hanging.
set(test_timeout 300)

# For code that is to compile fast rather than run fast.
set(quick_flags -Og -fno-inline)

set(host_flags -Wall -Wextra)
if(ODEFUSE_WERROR)
  list(APPEND host_flags -Werror)
endif()
check_cxx_compiler_flag(-march=native has_march_native)
if(ODEFUSE_NATIVE AND has_march_native)
  list(APPEND host_flags -march=native)
endif()
list(JOIN host_flags "," nvcc_host_flags)

add_library(odefuse_development INTERFACE)
target_link_libraries(odefuse_development INTERFACE odefuse::odefuse)
target_include_directories(odefuse_development INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_definitions(odefuse_development INTERFACE ODEFUSE_PROBLEM_DATA="${PROJECT_SOURCE_DIR}/problems/data")
target_compile_options(odefuse_development INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:${host_flags};-Wpedantic;-Wshadow>"
  "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=${nvcc_host_flags}>"
  "$<$<AND:$<COMPILE_LANGUAGE:CUDA>,$<BOOL:${ODEFUSE_WERROR}>>:-Werror=all-warnings>")

if(ODEFUSE_DEPS)
  set(ODEFUSE_GOOGLETEST ${ODEFUSE_DEPS}/googletest)
endif()
if(ODEFUSE_GOOGLETEST)
  set(INSTALL_GTEST OFF)
  set(BUILD_GMOCK OFF CACHE BOOL "")
  add_subdirectory(${ODEFUSE_GOOGLETEST} googletest EXCLUDE_FROM_ALL)
  get_target_property(gtest_includes gtest INTERFACE_INCLUDE_DIRECTORIES)
  set_target_properties(gtest PROPERTIES INTERFACE_SYSTEM_INCLUDE_DIRECTORIES "${gtest_includes}")
elseif(BUILD_TESTING)
  find_package(GTest REQUIRED)
endif()
if(ODEFUSE_DEPS)
  # As an imported library, its folder enters the run-time search path of the programs that link it.
  add_library(benchmark::benchmark SHARED IMPORTED)
  target_include_directories(benchmark::benchmark INTERFACE ${ODEFUSE_DEPS}/benchmark/include)
  file(GLOB benchmark_library ${ODEFUSE_DEPS}/benchmark/lib/libbenchmark.so.*)
  get_filename_component(benchmark_soname ${benchmark_library} NAME)
  set_target_properties(benchmark::benchmark PROPERTIES IMPORTED_LOCATION ${benchmark_library}
                                                        IMPORTED_SONAME ${benchmark_soname})
elseif(ODEFUSE_BENCHMARKS)
  find_package(benchmark REQUIRED)
endif()
find_package(Eigen3 QUIET NO_MODULE)
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
# Lets Open MPI start more ranks than there are cores, and as root in a container.
set(mpi_environment OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
    PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe OMPI_MCA_btl_vader_single_copy_mechanism=none)

function(add_mpi_test name ranks target)
  add_test(NAME ${name} COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${ranks} $<TARGET_FILE:${target}>)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${mpi_environment}" PROCESSORS 2 TIMEOUT ${test_timeout}
                                          SKIP_RETURN_CODE 77)
endfunction()

# Sets `variable` to `count` files, joined/`name`_N.`suffix`, that between them include the other arguments. Nearly half
# of a small test's compile time is for code that all have in common. With the suffix cu, nvcc compiles C++ files, which
# CMake's own unity builds cannot do.
function(join_sources variable name suffix count)
  set(position 0)
  foreach(source IN LISTS ARGN)
    get_filename_component(source ${source} ABSOLUTE)
    math(EXPR part "${position} % ${count}")
    math(EXPR position "${position} + 1")
    string(APPEND content_${part} "#include \"${source}\"\n")
    list(APPEND parts ${part})
  endforeach()
  list(REMOVE_DUPLICATES parts)
  foreach(part IN LISTS parts)
    set(file ${CMAKE_CURRENT_BINARY_DIR}/joined/${name}_${part}.${suffix})
    file(CONFIGURE OUTPUT ${file} CONTENT "${content_${part}}" @ONLY)
    list(APPEND files ${file})
  endforeach()
  set(${variable} ${files} PARENT_SCOPE)
endfunction()

# The Python of ./dev, and XLA's headers if it has jax.
set(ODEFUSE_PYTHON "" CACHE FILEPATH "A Python with the packages of requirements.txt")
option(ODEFUSE_JAX "Build and test what needs JAX, if that Python has it" ON)
if(ODEFUSE_PYTHON AND ODEFUSE_JAX)
  execute_process(COMMAND ${ODEFUSE_PYTHON} -c "import jax; print(jax.ffi.include_dir())"
                  OUTPUT_VARIABLE xla_include_dir OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(ODEFUSE_PYTHON)
  execute_process(COMMAND ${ODEFUSE_PYTHON} -c "import cantera; print('ON')"
                  OUTPUT_VARIABLE has_cantera OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()

# Runs `script` with the further arguments and then the path of `header`, unless that is up to date. It is done now,
# not in the build, so that clang-tidy finds the header too.
set(generated_dir ${PROJECT_BINARY_DIR}/generated)
function(generate_header header script)
  set(script ${PROJECT_SOURCE_DIR}/${script})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${script})
  if(${script} IS_NEWER_THAN ${generated_dir}/${header})
    file(MAKE_DIRECTORY ${generated_dir})
    execute_process(COMMAND ${ODEFUSE_PYTHON} ${script} ${ARGN} ${generated_dir}/${header} COMMAND_ERROR_IS_FATAL ANY)
  endif()
endfunction()
