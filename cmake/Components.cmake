# The source tree and the installed package make their targets with the same files, in components/.
# So an installed copy finds its dependencies on the machine that uses it. They read:
#   retape_INCLUDE_DIR   the folder that holds retape/
#   retape_target_kind   IMPORTED in the package, and otherwise empty

include("${CMAKE_CURRENT_LIST_DIR}/Compiled.cmake")

# Defines retape::NAME if it can, and otherwise sets retape_NAME_NEEDS.
macro(retape_find_component name)
  if(NOT TARGET retape::${name})
    include("${retape_components_dir}/${name}.cmake")
  endif()
endmacro()

function(retape_add_target name)
  add_library(retape_${name} INTERFACE ${retape_target_kind})
  add_library(retape::${name} ALIAS retape_${name})
  target_link_libraries(retape_${name} INTERFACE ${ARGN})
endfunction()

function(retape_require_components)
  foreach(name IN LISTS ARGN)
    if(NOT TARGET retape::${name})
      message(FATAL_ERROR "retape::${name} needs ${retape_${name}_NEEDS}")
    endif()
  endforeach()
endfunction()

set(retape_components_dir "${CMAKE_CURRENT_LIST_DIR}/components")
