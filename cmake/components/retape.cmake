find_package(Eigen3 3.4 QUIET NO_MODULE)
if(NOT TARGET Eigen3::Eigen)
  set(retape_retape_NEEDS "Eigen 3.4")
  return()
endif()

retape_add_target(retape Eigen3::Eigen)
target_compile_features(retape_retape INTERFACE cxx_std_20)
if(CMAKE_PROJECT_NAME STREQUAL "retape")
  target_include_directories(retape_retape INTERFACE "${retape_INCLUDE_DIR}")
else()  # another project's warnings are not for our headers
  target_include_directories(retape_retape SYSTEM INTERFACE "${retape_INCLUDE_DIR}")
endif()

# See include/retape/core/compiler_check.hpp.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION MATCHES "^12\\.[12]\\."
    AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  target_compile_options(retape_retape INTERFACE
    "$<$<COMPILE_LANGUAGE:CXX>:-mmove-max=128;-mstore-max=128>")
endif()

option(RETAPE_USE_OPENMP "Run CPU kernels on several threads, if OpenMP is found" ON)
if(RETAPE_USE_OPENMP)
  find_package(OpenMP QUIET COMPONENTS CXX)
  if(OpenMP_CXX_FOUND)
    target_link_libraries(retape_retape INTERFACE OpenMP::OpenMP_CXX)
  else()
    message(STATUS "retape: OpenMP was not found, so CPU kernels run on one thread")
  endif()
endif()

option(RETAPE_USE_ONEDNN "Use oneDNN for convolutions, if it is found" ON)
if(RETAPE_USE_ONEDNN)
  find_package(OneDNN QUIET)
  if(OneDNN_FOUND)
    target_compile_definitions(retape_retape INTERFACE RETAPE_USE_ONEDNN)
    target_link_libraries(retape_retape INTERFACE OneDNN::OneDNN)
  endif()
endif()

retape_add_compiled_library()
retape_add_bodies(autograd retape autograd/*.ipp)
retape_add_bodies(tensor retape core/*.ipp cpu/memory.ipp tensor/*.ipp ops/*.ipp)
retape_add_bodies(nn retape nn/*.ipp models/*.ipp EXCEPT "/pretrained.ipp$")
retape_add_bodies(optim retape optim/*.ipp)
retape_add_bodies(dist retape dist/*.ipp)
retape_add_bodies(data retape data/augmentation.ipp data/box_ap.ipp data/brace_pattern.ipp
  data/image_folder.ipp data/image_processor.ipp data/masking.ipp data/padding.ipp)
retape_add_bodies(cpu_products retape cpu/products.ipp cpu/fused_linear.ipp cpu/convolution.ipp)
retape_add_bodies(cpu_attention retape cpu/attention.ipp)
retape_add_bodies(cpu retape cpu/*.ipp)
retape_add_bodies(cpu_ops retape compiled_ops.ipp)
