set(RETAPE_TEST_AREAS "" CACHE STRING "Build only these folders of tests/; empty for every test")

find_package(doctest REQUIRED)
if(NOT RETAPE_TEST_AREAS)  # the engine's areas need no component
  retape_require_components(cli data hub mpi)
endif()

add_library(retape_test_flags INTERFACE)
target_include_directories(retape_test_flags INTERFACE "${CMAKE_CURRENT_SOURCE_DIR}")
target_compile_definitions(retape_test_flags INTERFACE
  RETAPE_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures"
  RETAPE_MPIRUN="'${CMAKE_CURRENT_SOURCE_DIR}/mpirun.sh'"
  RETAPE_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
  RETAPE_PROGRAMS="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
target_compile_options(retape_test_flags INTERFACE
  $<$<CONFIG:Release>:-O$<IF:$<BOOL:$<TARGET_PROPERTY:BARELY_OPTIMISED>>,g,2>>)
target_link_libraries(retape_test_flags INTERFACE retape::retape retape_build_flags doctest::doctest
  $<TARGET_NAME_IF_EXISTS:retape::cli> $<TARGET_NAME_IF_EXISTS:retape::data>
  $<TARGET_NAME_IF_EXISTS:retape::hub> $<TARGET_NAME_IF_EXISTS:retape::mpi>)

add_library(retape_test_main OBJECT main.cpp)
target_link_libraries(retape_test_main PRIVATE doctest::doctest retape_build_flags)

# tests/AREA/*_test.cpp make one program, AREA_tests.
set(areas ${RETAPE_TEST_AREAS})
if(NOT areas)
  file(GLOB areas CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" */*_test.cpp)
  list(TRANSFORM areas REPLACE "/.*" "")
  list(REMOVE_DUPLICATES areas)
  list(REMOVE_ITEM areas cuda)  # it belongs to the build with CUDA
endif()
if(NOT RETAPE_BUILD_EXAMPLES)
  list(REMOVE_ITEM areas examples)
endif()
foreach(area IN LISTS areas)
  file(GLOB sources CONFIGURE_DEPENDS ${area}/*_test.cpp)
  add_executable(${area}_tests ${sources})
  target_link_libraries(${area}_tests PRIVATE retape_test_flags retape_test_main retape::compiled)
  if(area MATCHES "^(autograd|dist|higher_order|models|ops)$")
    target_link_libraries(${area}_tests PRIVATE retape::higher_order)
  endif()
  if(area MATCHES "^(data|examples)$")
    target_link_libraries(${area}_tests PRIVATE $<TARGET_NAME_IF_EXISTS:retape::parquet>)
  endif()
  if(NOT area MATCHES "^(autograd|core|cpu|ops)$")  # the others take far longer to compile than to run
    set_target_properties(${area}_tests PROPERTIES BARELY_OPTIMISED ON)
  endif()
  # An area's files instantiate the same templates.
  set_target_properties(${area}_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  if(area STREQUAL dist)
    foreach(ranks 1 2 3)
      add_test(NAME dist/${ranks}_ranks COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/mpirun.sh"
        --bind-to none -n ${ranks} $<TARGET_FILE:dist_tests>)
    endforeach()
  elseif(area STREQUAL autograd)  # in parts, since it takes ten minutes under ASan
    add_test(NAME autograd/long_tape COMMAND autograd_tests --test-case=*million*)
    add_test(NAME autograd/bf16 COMMAND autograd_tests --test-case=*bf16>)
    add_test(NAME autograd/rest COMMAND autograd_tests --test-case-exclude=*million*,*bf16>)
  else()
    add_test(NAME ${area} COMMAND ${area}_tests)
  endif()
endforeach()
if(TARGET launch_tests)
  foreach(job faulty_job sum_job)
    add_executable(${job} launch/${job}.cpp)
    target_link_libraries(${job} PRIVATE retape_test_flags retape::compiled)
    set_target_properties(${job} PROPERTIES BARELY_OPTIMISED ON)
    add_dependencies(launch_tests ${job})
  endforeach()
endif()
add_library(kill_at_write SHARED EXCLUDE_FROM_ALL support/kill_at_write.cpp)
target_link_libraries(kill_at_write PRIVATE retape_build_flags ${CMAKE_DL_LIBS})
set_target_properties(kill_at_write PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
if(TARGET models_tests)
  target_link_libraries(models_tests PRIVATE kill_at_write)
  add_test(NAME models/2_ranks COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/mpirun.sh"
    --bind-to none -n 2 $<TARGET_FILE:models_tests> "--test-case=on any number of ranks*")
endif()
if(TARGET examples_tests AND TARGET train_vit)
  # train_vit as a machine without MPI, ICU, libvips and libcurl builds it.
  add_executable(train_vit_plain ../examples/train_vit.cpp ../examples/common/common.cpp)
  target_link_libraries(train_vit_plain PRIVATE retape::cli retape::compiled retape_build_flags)
  target_compile_options(train_vit_plain PRIVATE -O0)
  set_target_properties(train_vit_plain PROPERTIES UNITY_BUILD ON)
  add_dependencies(examples_tests
    kill_at_write train_vit train_vit_plain train_bert train_clip train_blip2 train_lm train_vitdet)
endif()

if(RETAPE_TEST_AREAS)
  return()
endif()

# The kernels' vectors are as wide as the target's. The preset sanitize has the narrowest.
# This program is header-only, since retape::compiled has the kernels of the widest.
include(CheckCXXSourceRuns)
check_cxx_source_runs([[int main() { return !__builtin_cpu_supports("avx512f"); }]] RETAPE_HAS_AVX512)
if(RETAPE_HAS_AVX512)
  get_target_property(sources cpu_tests SOURCES)
  list(FILTER sources INCLUDE REGEX "_test.cpp$")
  add_executable(cpu_avx2_tests cpu/narrow_vectors.cpp ${sources})
  set_source_files_properties(cpu/narrow_vectors.cpp PROPERTIES
    COMPILE_OPTIONS -mno-avx SKIP_UNITY_BUILD_INCLUSION ON)
  target_link_libraries(cpu_avx2_tests PRIVATE retape_test_flags retape_test_main)
  set_target_properties(cpu_avx2_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_compile_options(cpu_avx2_tests PRIVATE -mno-avx512f)
  add_test(NAME cpu/avx2 COMMAND cpu_avx2_tests)
endif()

add_test(NAME layering
  COMMAND "${CMAKE_COMMAND}" "-DROOT=${PROJECT_SOURCE_DIR}/include/retape"
          -P "${CMAKE_CURRENT_SOURCE_DIR}/check_layering.cmake")

# All that a user needs on the command line, with no CMake, OpenMP or oneDNN.
set(plain_compiler "${CMAKE_CXX_COMPILER}" -std=c++20 -I "${PROJECT_SOURCE_DIR}/include"
  -I "$<JOIN:$<TARGET_PROPERTY:Eigen3::Eigen,INTERFACE_INCLUDE_DIRECTORIES>,$<SEMICOLON>-I>")

add_test(NAME compilers/wide_constants COMMAND_EXPAND_LISTS
  COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/check_wide_constants.sh" ${plain_compiler})
set_tests_properties(compilers/wide_constants PROPERTIES SKIP_RETURN_CODE 77)
add_test(NAME compilers/designators WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/check_designators.sh" include examples bench)

file(GLOB sources CONFIGURE_DEPENDS compile_errors/*.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_test(NAME compile_errors/${name}
    COMMAND "${CMAKE_COMMAND}" "-DCOMPILER=${plain_compiler};-DRETAPE_COMPILED" "-DSOURCE=${source}"
            -P "${CMAKE_CURRENT_SOURCE_DIR}/check_compile_error.cmake")
endforeach()

add_test(NAME plain_compiler/build COMMAND_EXPAND_LISTS
  COMMAND ${plain_compiler} "${PROJECT_SOURCE_DIR}/examples/mlp.cpp" -o plain_mlp)
add_test(NAME plain_compiler/run COMMAND "${CMAKE_CURRENT_BINARY_DIR}/plain_mlp")
set_tests_properties(plain_compiler/build PROPERTIES FIXTURES_SETUP plain_mlp)
set_tests_properties(plain_compiler/run PROPERTIES FIXTURES_REQUIRED plain_mlp)

set(components_of_install data io mpi)
set(components_of_archive compiled)
foreach(route install archive fetch subdirectory)
  add_test(NAME packaging/${route}
    COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/packaging/check.sh" ${route} ${components_of_${route}})
  set_tests_properties(packaging/${route} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()
add_test(NAME packaging/flags COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/packaging/check_flags.sh")
add_test(NAME packaging/custom_trainer
  COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/packaging/check.sh" install cli mpi)

if(RETAPE_BUILD_EXAMPLES)
  add_test(NAME packaging/trainers
    COMMAND sh -c [["$0" --install "$1" --component trainers --prefix installed &&
                    installed/bin/train_bert --help]] "${CMAKE_COMMAND}" "${PROJECT_BINARY_DIR}")
  foreach(name causal_lm mlp custom_functor custom_op oscillator)
    add_test(NAME examples/${name} COMMAND ${name})
  endforeach()
  add_test(NAME examples/custom_trainer COMMAND
    "${CMAKE_CURRENT_SOURCE_DIR}/examples/check_custom_trainer.sh" $<TARGET_FILE:custom_trainer> 1)
  foreach(name data_parallel gradient_penalty)
    add_test(NAME examples/${name} COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/mpirun.sh"
      --bind-to none -n 2 $<TARGET_FILE:${name}>)
  endforeach()
endif()

add_executable(make_state_v1 EXCLUDE_FROM_ALL fixtures/make_state_v1.cpp)
target_link_libraries(make_state_v1 PRIVATE retape_test_flags retape::compiled)
set_target_properties(make_state_v1 PROPERTIES BARELY_OPTIMISED ON)

# The programs of real/run.sh, which compares with published models.
foreach(name decode_image forward prepare_image tokenize)
  add_executable(real_${name} EXCLUDE_FROM_ALL real/${name}.cpp)
  target_link_libraries(real_${name} PRIVATE retape::data retape::compiled retape_build_flags)
endforeach()
