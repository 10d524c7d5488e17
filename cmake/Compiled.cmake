# retape::compiled is a static library of the function bodies in retape's .ipp files. It is built in
# the tree of the project that links it, so that it has that project's compiler and flags.

function(retape_add_compiled_library)
  if(TARGET retape_compiled)  # several folders may find the package
    return()
  endif()
  add_library(retape_compiled STATIC EXCLUDE_FROM_ALL)
  add_library(retape::compiled ALIAS retape_compiled)
  target_link_libraries(retape_compiled PUBLIC retape::retape)
  target_compile_definitions(retape_compiled PUBLIC RETAPE_COMPILED)
  if(NOT CMAKE_PROJECT_NAME STREQUAL "retape")
    cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL retape_take_consumer_flags)
  endif()
endfunction()

# retape_add_bodies(UNIT COMPONENT GLOB...) compiles the .ipp files that match as one file, UNIT.cpp.
# The globs are relative to retape/, and also match in subfolders. A file that an earlier unit has
# taken is left out.
function(retape_add_bodies unit component)
  get_target_property(units retape_compiled RETAPE_UNITS)
  if(unit IN_LIST units)
    return()
  endif()
  set_property(TARGET retape_compiled APPEND PROPERTY RETAPE_UNITS ${unit})

  list(TRANSFORM ARGN PREPEND "${retape_INCLUDE_DIR}/retape/" OUTPUT_VARIABLE globs)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE "${retape_INCLUDE_DIR}" ${globs})
  get_property(taken TARGET retape_compiled PROPERTY RETAPE_BODIES)
  list(REMOVE_ITEM files ${taken})
  set_property(TARGET retape_compiled APPEND PROPERTY RETAPE_BODIES ${files})
  list(TRANSFORM files REPLACE ".+" "#include <\\0>\n")
  list(JOIN files "" includes)
  set(source "${CMAKE_BINARY_DIR}/retape_compiled/${unit}.cpp")
  file(CONFIGURE OUTPUT "${source}" CONTENT "${includes}")
  target_sources(retape_compiled PRIVATE "${source}")
  target_link_libraries(retape_compiled PRIVATE retape::${component})
endfunction()

# Users often set -O2 and -march on their program alone. The kernels must get those flags too, or
# they would silently run several times slower. The first target that links the library decides.
function(retape_take_consumer_flags)
  set(carriers retape::compiled)  # and the interface libraries that pass it on
  set(folders "${CMAKE_SOURCE_DIR}")
  while(folders)
    list(POP_FRONT folders folder)
    get_directory_property(subfolders DIRECTORY "${folder}" SUBDIRECTORIES)
    get_directory_property(targets DIRECTORY "${folder}" BUILDSYSTEM_TARGETS)
    list(APPEND folders ${subfolders})
    foreach(target IN LISTS targets)
      get_target_property(type ${target} TYPE)
      if(type STREQUAL "INTERFACE_LIBRARY")
        get_target_property(links ${target} INTERFACE_LINK_LIBRARIES)
      else()
        get_target_property(links ${target} LINK_LIBRARIES)
      endif()
      set(other_links ${links})
      list(REMOVE_ITEM other_links ${carriers})
      if(other_links STREQUAL links)
        continue()
      elseif(type STREQUAL "INTERFACE_LIBRARY")
        list(APPEND carriers ${target})
      else()
        target_compile_options(retape_compiled PRIVATE $<TARGET_PROPERTY:${target},COMPILE_OPTIONS>)
        target_compile_definitions(retape_compiled PRIVATE
          $<TARGET_PROPERTY:${target},COMPILE_DEFINITIONS>)
        if(type MATCHES "^(SHARED|MODULE)")
          set_target_properties(retape_compiled PROPERTIES POSITION_INDEPENDENT_CODE ON)
        endif()
        return()
      endif()
    endforeach()
  endwhile()
endfunction()
