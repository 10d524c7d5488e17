if(RETAPE_USE_CUDA)
  add_executable(gpu_bench gpu_bench.cu)
  target_link_libraries(gpu_bench PRIVATE retape::cuda retape_build_flags)
  return()
endif()

find_package(MPI 3 REQUIRED COMPONENTS CXX)

add_custom_target(bench)
foreach(name all_reduce budget_planning image_ops train_step vit_step)
  add_executable(${name} EXCLUDE_FROM_ALL ${name}.cpp)
  target_link_libraries(${name} PRIVATE retape::mpi retape_build_flags)
  add_dependencies(bench ${name})
endforeach()
