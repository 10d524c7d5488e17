# Includes under ROOT point one way: a folder uses itself and the folders listed for it here.
cmake_minimum_required(VERSION 3.25)

set(below_core "")
set(below_cpu core)  # backends and data readers see no tape
set(below_kernels core)
set(below_cuda core kernels)
set(below_vision core)
set(below_data core vision)
set(below_autograd core)
set(below_tensor ${below_autograd} autograd)
set(below_ops ${below_tensor} tensor)
set(below_nn ${below_ops} ops)
set(below_optim ${below_ops} ops cpu)  # an element-wise rule needs only the CPU's plain loop
set(below_models ${below_nn} nn optim vision)
set(below_dist ${below_ops} ops cuda)
set(below_io ${below_models} cuda data dist)

# These files, and no others, may also use the folder that follows them.
set(exceptions
  "^models/[^/]+/pretrained\\.[hi]pp$" io  # a family says how it is stored
  "^io/pretrained\\.[hi]pp$" models  # the umbrella over the loader and the built-in families
  "^nn/activation_kernels\\.ipp$" cpu)

# Third-party headers, and the starts of the paths that may include each.
set(owner_Eigen cpu)
set(owner_archive.h data/shard/)
set(owner_archive_entry.h data/shard/)
set(owner_cublasLt.h cuda)
set(owner_cudnn_frontend.h cuda)
set(owner_mpi.h dist/mpi/)
set(owner_nccl.h dist/nccl/)
set(owner_nlohmann data io models/[^/]+/pretrained.ipp)
set(owner_omp.h cpu)
set(owner_oneapi cpu)
set(owner_pugixml.hpp data/annotations/)
set(owner_unicode data/text_file.ipp data/table/ data/tokenizer/ data/annotations/)
set(owner_vips data/image.ipp data/image/)
set(owner_zlib.h data/idx.ipp data/web_dataset.ipp data/shard/ io/)

file(GLOB_RECURSE headers RELATIVE "${ROOT}" "${ROOT}/*.[hi]pp" "${ROOT}/kernels/*.cuh")
list(FILTER headers INCLUDE REGEX "/")  # the umbrellas join the layers
if(NOT headers)
  message(FATAL_ERROR "No headers under ${ROOT}")
endif()

foreach(header IN LISTS headers)
  string(REGEX MATCH "^[^/]+" layer "${header}")
  if(NOT DEFINED below_${layer})
    message(SEND_ERROR "${header}: give ${layer}/ its place in ${CMAKE_CURRENT_LIST_FILE}")
  endif()
  set(allowed ${layer} ${below_${layer}})
  set(rest ${exceptions})
  while(rest)
    list(POP_FRONT rest pattern folder)
    if(header MATCHES "${pattern}")
      list(APPEND allowed ${folder})
    endif()
  endwhile()
  file(STRINGS "${ROOT}/${header}" lines REGEX "^ *# *include")
  foreach(line IN LISTS lines)
    if(line MATCHES "[<\"]retape/([^/>\"]+)")
      if(NOT CMAKE_MATCH_1 IN_LIST allowed)
        message(SEND_ERROR "${header}: ${layer}/ may not depend on ${CMAKE_MATCH_1}: ${line}")
      endif()
    elseif(line MATCHES "<([^/>]+)")
      set(owner "${owner_${CMAKE_MATCH_1}}")
      list(JOIN owner "|" starts)
      if(owner AND NOT header MATCHES "^(${starts})")
        message(SEND_ERROR "${header}: only ${starts} may have this include: ${line}")
      endif()
    else()
      message(SEND_ERROR "${header}: write the path from retape/ on: ${line}")
    endif()
  endforeach()
endforeach()

include("${CMAKE_CURRENT_LIST_DIR}/check_indirect_includes.cmake")
