# How retape's own programs are built. None of this reaches a project that links retape::retape.
include(CheckCXXCompilerFlag)

set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

add_library(retape_build_flags INTERFACE)
target_compile_features(retape_build_flags INTERFACE cxx_std_20)
target_compile_options(retape_build_flags INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Werror>"
  "$<$<COMPILE_LANGUAGE:CUDA>:-Werror=all-warnings;-Xcompiler=-Wall,-Wextra,-Werror>")

target_link_libraries(retape_compiled PRIVATE retape_build_flags)
target_link_libraries(retape_higher_order PRIVATE retape_build_flags)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

set(RETAPE_MARCH native CACHE STRING "The CPU that the trainers are for, as in -march=x86-64-v3")
foreach(flag -march=${RETAPE_MARCH} -fno-math-errno -mprefer-vector-width=512)
  string(MAKE_C_IDENTIFIER "RETAPE_HAS${flag}" supported)
  check_cxx_compiler_flag(${flag} ${supported})
  if(${supported})
    target_compile_options(retape_build_flags INTERFACE
      $<$<AND:$<COMPILE_LANGUAGE:CXX>,$<CONFIG:Release>>:${flag}>)
  endif()
endforeach()

# These parts of the library read files and flags, or run once in a step. They gain nothing from -O3,
# and the quick start and a first build wait for them to compile.
set(retape_glue_flags $<$<CONFIG:Release>:-O1>)
set(units cli images io mpi parquet train)
list(TRANSFORM units REPLACE ".+" "${CMAKE_BINARY_DIR}/retape_compiled/\\0.cpp")
set_source_files_properties(${units} PROPERTIES COMPILE_OPTIONS ${retape_glue_flags})

find_program(RETAPE_CCACHE ccache)
if(RETAPE_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER "${RETAPE_CCACHE}")
  set(CMAKE_CUDA_COMPILER_LAUNCHER "${RETAPE_CCACHE}")
  # The library's sources lie in the build folder. With relative paths, presets share the objects.
  set_property(TARGET retape_compiled retape_higher_order PROPERTY CXX_COMPILER_LAUNCHER
    "${CMAKE_COMMAND}" -E env "CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}" "${RETAPE_CCACHE}")
endif()
