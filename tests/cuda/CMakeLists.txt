# The same *_test.cu files run twice: on the CPU through emulator/, and on a GPU if there is one.
option(RETAPE_TEST_EMULATED "Build the tests that run GPU code on the CPU" ON)
option(RETAPE_UNITY_TESTS "Compile the GPU tests as one file: less work, but for one core" ON)
find_package(doctest REQUIRED)
find_package(Nccl REQUIRED)

set(here "${CMAKE_CURRENT_SOURCE_DIR}")
add_library(cuda_test_flags INTERFACE)
target_include_directories(cuda_test_flags INTERFACE "${here}/..")
target_compile_definitions(cuda_test_flags INTERFACE
  DOCTEST_CONFIG_SUPER_FAST_ASSERTS
  RETAPE_FIXTURES="${here}/../fixtures"
  RETAPE_MPIRUN="'${here}/../mpirun.sh'"
  RETAPE_PROGRAMS="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
# Compiling the host's code takes far longer than running it. Kernels for a GPU are optimised.
target_compile_options(cuda_test_flags INTERFACE $<$<COMPILE_LANGUAGE:CXX>:-O0>)
string(REPLACE -O3 -O0 CMAKE_CUDA_FLAGS_RELEASE "${CMAKE_CUDA_FLAGS_RELEASE}")  # it overrides -Xcompiler
target_link_libraries(cuda_test_flags INTERFACE
  retape::compiled retape::train retape_build_flags doctest::doctest)

add_library(cuda_test_main OBJECT ../main.cpp)
target_link_libraries(cuda_test_main PRIVATE cuda_test_flags)
add_library(cpu_oracle OBJECT cpu_oracle.cpp)
target_link_libraries(cpu_oracle PRIVATE cuda_test_flags PUBLIC retape::higher_order)

# The files instantiate the same kernels, so they are compiled as one.
file(GLOB suites CONFIGURE_DEPENDS *_test.cu)
list(TRANSFORM suites REPLACE ".+" "#include \"\\0\"\n" OUTPUT_VARIABLE all_suites)
list(JOIN all_suites "" all_suites)

# add_cuda_test(LABEL NAME GPUS COMMAND...): under the label gpu, it is skipped with fewer GPUS.
function(add_cuda_test label name gpus)
  set(guard "")
  if(label STREQUAL gpu)
    set(guard $<TARGET_FILE:with_gpus> ${gpus})
  endif()
  add_test(NAME ${label}/${name} COMMAND ${guard} ${ARGN})
  set_tests_properties(${label}/${name} PROPERTIES LABELS ${label} SKIP_RETURN_CODE 77)
endfunction()

function(add_suites label suffix)
  set(program $<TARGET_FILE:${label}_tests>)
  set(reducer ${program} --source-file=*/reducer_test.cu,*/stream_order_test.cu,*/loop_test.cu)
  foreach(name table kernels sizes products training optimizer runtime attention sensitivity user_op
      offload higher_order)
    add_cuda_test(${label} ${name} 1 ${program} --source-file=*/${name}_test.cu)
  endforeach()
  add_cuda_test(${label} reducer/1_rank 1 ${reducer})
  add_cuda_test(${label} reducer/2_ranks_by_variables 2 "${here}/env_launch.sh" 2 ${reducer})
  if(MPI_CXX_FOUND)
    add_cuda_test(${label} reducer/2_ranks_by_mpirun 2
      "${here}/../mpirun.sh" --bind-to none -n 2 ${reducer})
  endif()
  add_cuda_test(${label} reducer/faults 1 "${here}/nccl_faults.sh" ${program})
  if(TARGET trainer_tests)
    set(cases "${CMAKE_COMMAND}" -E env RETAPE_TRAINER_SUFFIX=${suffix} $<TARGET_FILE:trainer_tests>)
    add_cuda_test(${label} trainer/1_rank 1 ${cases} "--test-case=every precision*")
    add_cuda_test(${label} trainer/bert 1 ${cases} "--test-case=train_bert*")
    add_cuda_test(${label} trainer/others 1 ${cases} "--test-case=train_clip*,train_vitdet*")
    add_cuda_test(${label} trainer/2_ranks 2 ${cases} "--test-case=on two GPUs*")
  endif()
endfunction()

if(TARGET train_clip)  # these tests run all the trainers
  add_executable(trainer_tests trainer_test.cpp)
  target_link_libraries(trainer_tests PRIVATE cuda_test_flags cuda_test_main retape::data retape::io)
  add_test(NAME cuda/no_gpu COMMAND trainer_tests "--test-case=without a GPU*")
endif()

add_executable(with_gpus with_gpus.cpp)
target_link_libraries(with_gpus PRIVATE CUDA::cudart_static retape_build_flags)

file(CONFIGURE OUTPUT all_suites.cu CONTENT "${all_suites}")
if(RETAPE_UNITY_TESTS)
  set(suites "${CMAKE_CURRENT_BINARY_DIR}/all_suites.cu")
endif()
add_executable(gpu_tests ${suites})
target_link_libraries(gpu_tests PRIVATE cuda_test_flags cuda_test_main cpu_oracle retape::nccl)
add_suites(gpu "")

# That these compile is the test. packaging/cuda has cuda.hpp alone, and cudnn.hpp always is.
file(CONFIGURE OUTPUT nccl_alone.cu CONTENT "#include <retape/nccl.hpp>\n")
add_library(gpu_api OBJECT ../api/gpu.cu "${CMAKE_CURRENT_BINARY_DIR}/nccl_alone.cu")
target_link_libraries(gpu_api PRIVATE retape::nccl retape_build_flags)

set(nvcc "${CMAKE_CUDA_COMPILER}" -std=c++20 -I "${PROJECT_SOURCE_DIR}/include")
add_test(NAME cuda/hot_kernels COMMAND "${here}/check_hot_kernels.sh" ${nvcc})
add_test(NAME cuda/host_only_functor COMMAND ${nvcc} -ptx -o /dev/null "${here}/host_only_functor.cu")
set_tests_properties(cuda/host_only_functor PROPERTIES
  PASS_REGULAR_EXPRESSION "error[^\n]*calling a __host__ function")

# With no GPU the program is built and starts, and the test then shows as skipped.
add_test(NAME packaging/cuda COMMAND "${here}/../packaging/check.sh" archive cuda nccl)
set_tests_properties(packaging/cuda PROPERTIES SKIP_RETURN_CODE 77)

if(NOT RETAPE_TEST_EMULATED)
  return()
endif()

add_subdirectory(emulator)
add_library(emulated INTERFACE)
target_compile_definitions(emulated INTERFACE RETAPE_EMULATED RETAPE_USE_NCCL)
target_include_directories(emulated SYSTEM INTERFACE "${Nccl_INCLUDE_DIR}")
target_link_libraries(emulated INTERFACE retape_emulator cuda_test_flags)
if(MPI_CXX_FOUND)
  target_compile_definitions(emulated INTERFACE RETAPE_USE_MPI)
  target_link_libraries(emulated INTERFACE retape::mpi)
endif()

add_executable(emulator_tests emulator/emulator_test.cpp)
target_link_libraries(emulator_tests PRIVATE emulated cuda_test_main)
add_cuda_test(emulated emulator 0 $<TARGET_FILE:emulator_tests>)

add_library(cudnn_doubles OBJECT cudnn_double.cpp cudnn_convolution_double.cpp)
target_link_libraries(cudnn_doubles PRIVATE emulated)

# The engine is compiled here once more, so that ASan sees it together with the reducer and streams.
set(engine autograd tensor nn optim dist)
list(TRANSFORM engine REPLACE ".+" "#include \"${CMAKE_BINARY_DIR}/retape_compiled/\\0.cpp\"\n")
list(JOIN engine "" engine)
file(CONFIGURE OUTPUT all_suites.cpp CONTENT "${engine}${all_suites}")
add_executable(emulated_tests "${CMAKE_CURRENT_BINARY_DIR}/all_suites.cpp")
target_link_libraries(emulated_tests PRIVATE emulated cuda_test_main cpu_oracle cudnn_doubles)
target_link_options(emulated_tests PRIVATE LINKER:--allow-multiple-definition)  # ours come first
add_suites(emulated _emulated)
add_cuda_test(emulated launches 0 "${CMAKE_COMMAND}" -E env RETAPE_EMULATOR_SMS=132
  $<TARGET_FILE:emulated_tests> --source-file=*/launches_test.cu)
# Under ASan the allocator keeps no blocks, unless it is told to.
add_cuda_test(emulated with_cache 0 "${CMAKE_COMMAND}" -E env RETAPE_CUDA_CACHE=1
  $<TARGET_FILE:emulated_tests> --source-file=*/training_test.cu,*/runtime_test.cu,*/reducer_test.cu)

if(TARGET trainer_tests)
  file(CONFIGURE OUTPUT trainers_emulated.cpp CONTENT
    "#include \"${PROJECT_BINARY_DIR}/examples/trainers.cu\"\n")
  add_library(trainers_emulated OBJECT "${CMAKE_CURRENT_BINARY_DIR}/trainers_emulated.cpp")
  target_link_libraries(trainers_emulated PUBLIC emulated retape::train)
  foreach(name train_vit train_bert train_clip train_blip2 train_lm train_vitdet)
    add_executable(${name}_emulated)
    target_link_libraries(${name}_emulated PRIVATE trainers_emulated cudnn_doubles ${name}_main)
  endforeach()
  add_cuda_test(emulated trainer/counts 0 "${CMAKE_COMMAND}" -E env RETAPE_TRAINER_SUFFIX=_emulated
    $<TARGET_FILE:trainer_tests> "--test-case=counted:*")
endif()

if(RETAPE_BUILD_BENCH)  # on request: it runs the benchmarks' own code, and times the host's share
  file(CONFIGURE OUTPUT gpu_bench_emulated.cpp CONTENT
    "#include \"${PROJECT_SOURCE_DIR}/bench/gpu/gpu_bench.cu\"\n")
  add_executable(gpu_bench_emulated EXCLUDE_FROM_ALL
    "${CMAKE_CURRENT_BINARY_DIR}/gpu_bench_emulated.cpp")
  target_link_libraries(gpu_bench_emulated PRIVATE emulated cudnn_doubles)
endif()

if(CudnnFrontend_FOUND)
  add_executable(cudnn_graphs_tests cudnn_graphs_test.cpp)
  target_link_libraries(cudnn_graphs_tests PRIVATE
    cuda_test_flags cuda_test_main CudnnFrontend::CudnnFrontend CUDA::cudart_static)
  target_compile_definitions(cudnn_graphs_tests PRIVATE
    RETAPE_DRIVER_STUB="${CUDAToolkit_LIBRARY_DIR}/stubs/libcuda.so")
  add_cuda_test(emulated cudnn_graphs 0 $<TARGET_FILE:cudnn_graphs_tests>)
endif()

include(mutants.cmake)
