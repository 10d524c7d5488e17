find_package(MPI 3 REQUIRED COMPONENTS CXX)

foreach(name all_reduce vit_step)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE retape::mpi retape_build_flags)
endforeach()
