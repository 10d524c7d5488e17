find_package(CLI11 2.1 REQUIRED)
find_package(MPI 3 REQUIRED COMPONENTS CXX)

add_library(trainer_loop STATIC trainer/loop.cpp)
target_link_libraries(trainer_loop
  PUBLIC retape::data retape::io retape::mpi CLI11::CLI11 PRIVATE retape_build_flags)

# A trainer's .cpp file has its flags, its data and the CPU; its .cu file has the model on a GPU.
if(RETAPE_USE_CUDA)
  # The models share their kernels, so they are compiled as one.
  file(GLOB on_gpu CONFIGURE_DEPENDS train_*.cu)
  list(TRANSFORM on_gpu REPLACE ".+" "#include \"\\0\"\n")
  list(JOIN on_gpu "" on_gpu)
  file(CONFIGURE OUTPUT trainers.cu CONTENT "${on_gpu}")
  add_library(trainers_on_gpu OBJECT "${CMAKE_CURRENT_BINARY_DIR}/trainers.cu" trainer/gpu.cpp)
  target_link_libraries(trainers_on_gpu PUBLIC retape::io retape::nccl PRIVATE retape_build_flags)
endif()

option(RETAPE_UNITY_TRAINERS "Compile the trainers as one file: a third of the work, on one core" OFF)
if(RETAPE_UNITY_TRAINERS)
  add_library(all_trainers STATIC trainer/all_trainers.cpp)
  target_link_libraries(all_trainers PUBLIC trainer_loop PRIVATE retape_build_flags)
  file(READ trainer/all_trainers.cpp united)
endif()

file(GLOB trainers CONFIGURE_DEPENDS train_*.cpp)
foreach(source IN LISTS trainers)
  cmake_path(GET source STEM name)
  set(rest trainer_loop)
  if(united MATCHES " ${name}_main\n")
    set(source "${CMAKE_CURRENT_BINARY_DIR}/${name}_main.cpp")
    file(CONFIGURE OUTPUT "${source}" CONTENT "int ${name}_main(int, char**);
int main(int argc, char** argv) { return ${name}_main(argc, argv); }\n")
    set(rest all_trainers)
  endif()
  add_library(${name}_main OBJECT "${source}")
  target_link_libraries(${name}_main PUBLIC ${rest} PRIVATE retape_build_flags)
  add_executable(${name})
  target_link_libraries(${name} PRIVATE ${name}_main retape_build_flags)
  if(RETAPE_USE_CUDA)
    target_link_libraries(${name} PRIVATE trainers_on_gpu)
  endif()
endforeach()

if(RETAPE_USE_CUDA)
  return()
endif()

foreach(name custom_functor custom_op data_parallel mlp)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE retape::retape retape_build_flags)
endforeach()
target_link_libraries(data_parallel PRIVATE retape::mpi)
