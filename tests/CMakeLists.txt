set(RETAPE_TEST_AREAS "" CACHE STRING "Build only these folders of tests/; empty for every test")

find_package(doctest REQUIRED)
find_package(nlohmann_json 3 REQUIRED)
find_package(ZLIB REQUIRED)

add_library(retape_test_flags INTERFACE)
target_include_directories(retape_test_flags INTERFACE "${CMAKE_CURRENT_SOURCE_DIR}")
target_compile_definitions(retape_test_flags INTERFACE
  RETAPE_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures"
  RETAPE_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
  RETAPE_PROGRAMS="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
target_compile_options(retape_test_flags INTERFACE $<$<CONFIG:Release>:-O2>)
target_link_libraries(retape_test_flags INTERFACE
  retape::data retape_build_flags doctest::doctest nlohmann_json::nlohmann_json)

add_library(retape_test_main OBJECT main.cpp)
target_link_libraries(retape_test_main PRIVATE doctest::doctest retape_build_flags)

# CMake precompiles a header only for a target with a source file.
file(CONFIGURE OUTPUT empty.cpp CONTENT "")
add_library(retape_test_pch OBJECT "${CMAKE_CURRENT_BINARY_DIR}/empty.cpp")
target_link_libraries(retape_test_pch PRIVATE retape_test_flags)
# Without the backend: GCC forgets the pragmas that silence Eigen when it loads a precompiled header.
file(GLOB frontend CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/include/retape/*/*.hpp")
list(FILTER frontend INCLUDE REGEX "/(ops|nn|optim|models)/[^/]*$")
target_precompile_headers(retape_test_pch PRIVATE ${frontend} <doctest/doctest.h>)

# tests/AREA/*_test.cpp make one program, AREA_tests.
set(areas ${RETAPE_TEST_AREAS})
if(NOT areas)
  file(GLOB areas CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" */*_test.cpp)
  list(TRANSFORM areas REPLACE "/.*" "")
  list(REMOVE_DUPLICATES areas)
endif()
if(NOT RETAPE_BUILD_EXAMPLES)
  list(REMOVE_ITEM areas examples)
endif()
foreach(area IN LISTS areas)
  file(GLOB sources CONFIGURE_DEPENDS ${area}/*_test.cpp)
  add_executable(${area}_tests ${sources})
  target_link_libraries(${area}_tests PRIVATE retape_test_flags retape_test_main)
  target_precompile_headers(${area}_tests REUSE_FROM retape_test_pch)
  add_test(NAME ${area} COMMAND ${area}_tests)
endforeach()
if(TARGET ops_tests)
  # These files instantiate the same ops.
  set_target_properties(ops_tests PROPERTIES UNITY_BUILD ON)
endif()
if(TARGET examples_tests AND TARGET train_vit)
  add_dependencies(examples_tests train_vit)
endif()

if(RETAPE_TEST_AREAS)
  return()
endif()

add_test(NAME layering
  COMMAND "${CMAKE_COMMAND}" "-DROOT=${PROJECT_SOURCE_DIR}/include/retape"
          -P "${CMAKE_CURRENT_SOURCE_DIR}/check_layering.cmake")

# All that a user needs on the command line, with no CMake, OpenMP or oneDNN.
set(plain_compiler "${CMAKE_CXX_COMPILER}" -std=c++20 -I "${PROJECT_SOURCE_DIR}/include"
  -I "$<JOIN:$<TARGET_PROPERTY:Eigen3::Eigen,INTERFACE_INCLUDE_DIRECTORIES>,$<SEMICOLON>-I>")

file(GLOB sources CONFIGURE_DEPENDS compile_errors/*.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_test(NAME compile_errors/${name}
    COMMAND "${CMAKE_COMMAND}" "-DCOMPILER=${plain_compiler}" "-DSOURCE=${source}"
            -P "${CMAKE_CURRENT_SOURCE_DIR}/check_compile_error.cmake")
endforeach()

add_test(NAME plain_compiler/build COMMAND_EXPAND_LISTS
  COMMAND ${plain_compiler} "${PROJECT_SOURCE_DIR}/examples/mlp.cpp" -o plain_mlp)
add_test(NAME plain_compiler/run COMMAND "${CMAKE_CURRENT_BINARY_DIR}/plain_mlp")
set_tests_properties(plain_compiler/build PROPERTIES FIXTURES_SETUP plain_mlp)
set_tests_properties(plain_compiler/run PROPERTIES FIXTURES_REQUIRED plain_mlp)

if(RETAPE_BUILD_EXAMPLES)
  foreach(name mlp custom_functor custom_op)
    add_test(NAME examples/${name} COMMAND ${name})
  endforeach()
endif()
