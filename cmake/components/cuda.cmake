set(retape_cuda_NEEDS "nvcc and cuBLASLt, from CUDA 13")
include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  unset(CMAKE_CUDA_COMPILER CACHE)  # so that the next run looks again
  return()
endif()

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  block()
    # The GPUs of this machine, or else the H100.
    execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
      OUTPUT_VARIABLE capabilities RESULT_VARIABLE failed ERROR_QUIET)
    string(REPLACE "." "" capabilities "${capabilities}")
    string(REGEX MATCHALL "[0-9]+" architectures "${capabilities}")
    list(REMOVE_DUPLICATES architectures)
    if(failed OR NOT architectures)
      set(architectures 90)
    endif()
    set(CMAKE_CUDA_ARCHITECTURES "${architectures}" CACHE STRING "The GPUs to compile for")
  endblock()
endif()

if(CMAKE_VERSION VERSION_LESS 3.25.2)  # the first that knows nvcc's flag for C++20
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20 CACHE INTERNAL "")
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20 CACHE INTERNAL "")
endif()
enable_language(CUDA)
find_package(CUDAToolkit 13.0 QUIET)
find_package(Threads QUIET)
if(NOT CUDAToolkit_FOUND OR NOT Threads_FOUND)
  return()
endif()

# A toolkit may be just the compiler, with its libraries in pip's packages.
include("${CMAKE_CURRENT_LIST_DIR}/../PipNvidia.cmake")
list(TRANSFORM RETAPE_PIP_NVIDIA_DIRS APPEND /cu${CUDAToolkit_VERSION_MAJOR} OUTPUT_VARIABLE retape_pip_cuda)
foreach(retape_library cublasLt nvrtc)
  find_library(CUDA_${retape_library}_LIBRARY lib${retape_library}.so.${CUDAToolkit_VERSION_MAJOR}
    PATHS ${retape_pip_cuda} PATH_SUFFIXES lib)
endforeach()
find_path(RETAPE_CUBLAS_INCLUDE_DIR cublasLt.h
  HINTS ${CUDAToolkit_INCLUDE_DIRS} PATHS ${retape_pip_cuda} PATH_SUFFIXES include)
if(NOT CUDA_cublasLt_LIBRARY OR NOT RETAPE_CUBLAS_INCLUDE_DIR)
  return()
endif()

retape_add_target(cuda retape::retape CUDA::cudart_static "${CUDA_cublasLt_LIBRARY}" ${CMAKE_DL_LIBS})
if("cuda_std_20" IN_LIST CMAKE_CUDA_COMPILE_FEATURES)
  target_compile_features(retape_cuda INTERFACE cuda_std_20)
else()  # CMake 3.25.1 or older, with CUDA enabled before this file
  target_compile_options(retape_cuda INTERFACE $<$<COMPILE_LANGUAGE:CUDA>:-std=c++20>)
endif()
# The flag lets users' functors call constexpr functions of the standard library.
target_compile_options(retape_cuda INTERFACE $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr>)
target_include_directories(retape_cuda SYSTEM INTERFACE "${RETAPE_CUBLAS_INCLUDE_DIR}")
if(OpenMP_CXX_FOUND)  # or the linker could pick a .cu file's copies of the host's loops, serial ones
  target_compile_options(retape_cuda INTERFACE
    "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=${OpenMP_CXX_FLAGS}>")
endif()

find_package(CudnnFrontend)
if(NOT CudnnFrontend_FOUND)
  message(WARNING "Without cuDNN and its frontend, attention and convolutions on a GPU are slower")
  return()
endif()

if(NOT TARGET retape_cudnn)  # several folders may find the package
  # One file includes retape/cudnn.hpp for every program that links retape::cuda.
  file(CONFIGURE OUTPUT retape_cudnn.cpp CONTENT "#include <retape/cudnn.hpp>\n")
  add_library(retape_cudnn OBJECT EXCLUDE_FROM_ALL "${CMAKE_CURRENT_BINARY_DIR}/retape_cudnn.cpp")
  set_target_properties(retape_cudnn PROPERTIES POSITION_INDEPENDENT_CODE ON)
  if(CMAKE_PROJECT_NAME STREQUAL "retape")
    # It halves the time to compile. Our programs link their own objects first, and so keep their
    # optimised copies of shared inline functions; a user's static library would not.
    target_compile_options(retape_cudnn PRIVATE -O0)
  endif()
  target_link_libraries(retape_cudnn PRIVATE retape::retape CudnnFrontend::CudnnFrontend)
endif()
add_dependencies(retape_cuda retape_cudnn)
target_link_libraries(retape_cuda INTERFACE
  $<TARGET_OBJECTS:retape_cudnn> $<LINK_ONLY:CudnnFrontend::CudnnFrontend>)
