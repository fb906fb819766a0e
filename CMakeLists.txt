cmake_minimum_required(VERSION 3.22)
project(odefuse VERSION 0.1.0 LANGUAGES CXX DESCRIPTION "Ensembles of ODEs in one fused kernel, on GPUs and CPUs")

include(GNUInstallDirs)
find_package(Threads REQUIRED)

add_library(odefuse INTERFACE)
add_library(odefuse::odefuse ALIAS odefuse)
target_include_directories(odefuse INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                             $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(odefuse INTERFACE cxx_std_20)
target_link_libraries(odefuse INTERFACE Threads::Threads)
# nvcc only warns when a functor calls a host function, and then drops the call from the kernel.
target_compile_options(odefuse INTERFACE
  "$<$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>:SHELL:-diag-error 20011,20013,20014,20015>")

option(ODEFUSE_INSTALL "Install the headers and the package" ${PROJECT_IS_TOP_LEVEL})
if(ODEFUSE_INSTALL)
  include(cmake/Install.cmake)
endif()

if(PROJECT_IS_TOP_LEVEL)
  option(BUILD_TESTING "Build the tests and the examples" ON)
  option(ODEFUSE_EXAMPLES "Build the examples" ${BUILD_TESTING})
  option(ODEFUSE_BENCHMARKS "Build the benchmarks" OFF)
  if(BUILD_TESTING OR ODEFUSE_EXAMPLES OR ODEFUSE_BENCHMARKS)
    include(cmake/Development.cmake)
  endif()
  if(BUILD_TESTING)
    enable_testing()
    add_subdirectory(tests)
  endif()
  if(ODEFUSE_EXAMPLES)
    add_subdirectory(examples)
  endif()
  if(ODEFUSE_BENCHMARKS)
    add_subdirectory(benchmarks)
  endif()
endif()
