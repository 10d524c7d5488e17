# The scripts in this folder are the entry points. They time the programs of kernels/, steps/ and
# gpu/ beside PyTorch's twins in peers/. support/ holds what they share.
option(RETAPE_BENCH_HEADER_ONLY "Build the benchmarks without retape::compiled" OFF)
set(libraries retape_build_flags)
if(NOT RETAPE_BENCH_HEADER_ONLY)
  list(APPEND libraries retape::compiled)
endif()

if(RETAPE_USE_CUDA)
  add_executable(gpu_bench gpu/gpu_bench.cu)
  target_link_libraries(gpu_bench PRIVATE retape::cuda ${libraries})
  return()
endif()

retape_require_components(io mpi)

add_custom_target(bench)
set(programs kernels/image_ops steps/budget_planning steps/hvp_step steps/load_model steps/train_step
  steps/vit_step)
find_package(benchmark 1.7 QUIET)
if(benchmark_FOUND)
  list(APPEND programs kernels/all_reduce kernels/kernels)
endif()
foreach(program IN LISTS programs)
  cmake_path(GET program FILENAME name)
  add_executable(${name} EXCLUDE_FROM_ALL ${program}.cpp)
  target_link_libraries(${name} PRIVATE retape::io retape::mpi ${libraries}
    $<TARGET_NAME_IF_EXISTS:benchmark::benchmark>)
  add_dependencies(bench ${name})
endforeach()
if(NOT RETAPE_BENCH_HEADER_ONLY)
  target_link_libraries(hvp_step PRIVATE retape::higher_order)
endif()
