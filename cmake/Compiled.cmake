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

  # Higher derivatives are a library of their own, so that other programs do not wait for them.
  set(source "${CMAKE_BINARY_DIR}/retape_compiled/higher_order.cpp")
  file(CONFIGURE OUTPUT "${source}" CONTENT [[
#include <retape/cpu.hpp>
#include <retape/higher_order/install.hpp>
#include <retape/ops.hpp>
template bool retape::detail::higher::install<retape::Cpu>();
]])
  add_library(retape_higher_order STATIC EXCLUDE_FROM_ALL "${source}")
  add_library(retape::higher_order ALIAS retape_higher_order)
  target_link_libraries(retape_higher_order PUBLIC retape::compiled)
  target_compile_definitions(retape_higher_order PUBLIC RETAPE_COMPILED_HIGHER_ORDER)

  if(NOT CMAKE_PROJECT_NAME STREQUAL "retape")
    include("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/ConsumerFlags.cmake")
    cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL retape_take_consumer_flags)
  endif()
endfunction()

# retape_add_bodies(UNIT COMPONENT GLOB... [EXCEPT REGEX]) compiles the .ipp files that match as one
# file, UNIT.cpp. The globs are relative to retape/, and also match in subfolders. A file that an
# earlier unit has taken is left out.
function(retape_add_bodies unit component)
  get_target_property(units retape_compiled RETAPE_UNITS)
  if(unit IN_LIST units)
    return()
  endif()
  set_property(TARGET retape_compiled APPEND PROPERTY RETAPE_UNITS ${unit})

  cmake_parse_arguments(PARSE_ARGV 2 arg "" EXCEPT "")
  list(TRANSFORM arg_UNPARSED_ARGUMENTS PREPEND "${retape_INCLUDE_DIR}/retape/" OUTPUT_VARIABLE globs)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE "${retape_INCLUDE_DIR}" ${globs})
  if(arg_EXCEPT)
    list(FILTER files EXCLUDE REGEX "${arg_EXCEPT}")
  endif()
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
