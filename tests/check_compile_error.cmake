# SOURCE must not compile, and COMPILER must print what its first line gives as "// error: TEXT".
cmake_minimum_required(VERSION 3.25)

file(READ "${SOURCE}" text)
if(NOT text MATCHES "^// error: ([^\n]+)")
  message(FATAL_ERROR "${SOURCE} does not start with \"// error: TEXT\"")
endif()
set(expected "${CMAKE_MATCH_1}")

set(ENV{LC_ALL} C)  # plain quotes, in English
execute_process(COMMAND ${COMPILER} -fsyntax-only "${SOURCE}"
  RESULT_VARIABLE status ERROR_VARIABLE diagnostics)
if(status EQUAL 0)
  message(FATAL_ERROR "${SOURCE} compiles, but must not")
endif()
string(FIND "${diagnostics}" "${expected}" position)
if(position EQUAL -1)
  message(FATAL_ERROR "The compiler did not say \"${expected}\", but:\n${diagnostics}")
endif()
