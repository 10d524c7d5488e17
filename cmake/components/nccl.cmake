retape_find_component(cuda)
retape_find_component(mpi)
if(TARGET retape::cuda)
  find_package(Nccl QUIET)
endif()
if(NOT Nccl_FOUND)
  set(retape_nccl_NEEDS "CUDA 13 and NCCL")
  return()
endif()

retape_add_target(nccl retape::cuda Nccl::Nccl Threads::Threads)
if(TARGET retape::mpi)  # its RETAPE_USE_MPI lets nccl_world() start under mpirun
  target_link_libraries(retape_nccl INTERFACE retape::mpi)
endif()
