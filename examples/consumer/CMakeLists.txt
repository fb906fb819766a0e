# A project that uses odefuse. Set FROM to installed, subdirectory or git, and for the last two, SOURCE.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)

if(FROM STREQUAL "subdirectory")
  add_subdirectory(${SOURCE} odefuse)
elseif(FROM STREQUAL "git")
  include(FetchContent)
  FetchContent_Declare(odefuse GIT_REPOSITORY ${SOURCE} GIT_TAG ${TAG})
  FetchContent_MakeAvailable(odefuse)
else()
  find_package(odefuse 0.1 REQUIRED)
endif()

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE odefuse::odefuse)

if(WITH_CUDA)
  set(CMAKE_CUDA_ARCHITECTURES 90)
  enable_language(CUDA)
  configure_file(main.cpp main.cu COPYONLY)
  add_executable(cuda_consumer ${PROJECT_BINARY_DIR}/main.cu)
  target_link_libraries(cuda_consumer PRIVATE odefuse::odefuse)
endif()
