# A project of somebody else's. ../check.sh copies it out of the checkout, with its programs.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)
enable_testing()
if(cuda IN_LIST COMPONENTS AND NOT ROUTE MATCHES "install|fetch")  # either order must work
  enable_language(CUDA)
endif()

if(ROUTE STREQUAL subdirectory)
  add_subdirectory(retape)
elseif(ROUTE STREQUAL fetch)
  include(FetchContent)
  FetchContent_Declare(retape GIT_REPOSITORY "file://${PROJECT_SOURCE_DIR}/retape" GIT_TAG main)
  FetchContent_MakeAvailable(retape)
else()
  find_package(retape 0.1 REQUIRED COMPONENTS ${COMPONENTS})
  find_package(retape REQUIRED)  # as a second dependency might
endif()

if(cuda IN_LIST COMPONENTS)
  enable_language(CUDA)
  add_executable(train on_gpu.cu)
elseif(cli IN_LIST COMPONENTS)
  add_executable(train custom_trainer.cpp)
  target_compile_options(train PRIVATE -Og)  # it trains for thousands of steps
elseif(data IN_LIST COMPONENTS)
  add_executable(train with_components.cpp)
else()
  add_executable(train mlp.cpp)
endif()
list(TRANSFORM COMPONENTS PREPEND retape:: OUTPUT_VARIABLE targets)
target_link_libraries(train PRIVATE retape::retape ${targets})

# A flag of the program alone must reach retape::compiled, which every route offers.
target_compile_options(train PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fno-math-errno>)
if(NOT TARGET retape::compiled)
  message(FATAL_ERROR "This route does not offer retape::compiled")
endif()
