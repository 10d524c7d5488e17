# Proof that the emulated tests can fail: with one fault planted in a copy of a header, a case that
# passes in emulated_tests must find a wrong result.
set(mutated "${CMAKE_CURRENT_BINARY_DIR}/mutated")
file(CONFIGURE OUTPUT mutants.cpp CONTENT
  "#include \"${here}/sensitivity_test.cu\"\n#include \"${here}/stream_order_test.cu\"\n")
add_executable(mutant_tests "${CMAKE_CURRENT_BINARY_DIR}/mutants.cpp")
target_include_directories(mutant_tests BEFORE PRIVATE "${mutated}")
target_link_libraries(mutant_tests PRIVATE emulated cuda_test_main)

function(add_mutant name header right wrong case)
  set(original "${PROJECT_SOURCE_DIR}/include/retape/${header}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${original}")
  get_property(text DIRECTORY PROPERTY ${header})  # with its earlier faults
  if(NOT text)
    file(READ "${original}" text)
  endif()
  string(REPLACE "${right}" "${wrong}" changed "${text}")
  if(changed STREQUAL text)
    message(FATAL_ERROR "${header} no longer has `${right}`; plant the fault ${name} anew")
  endif()
  set_property(DIRECTORY PROPERTY ${header} "${changed}")
  set(headers ${headers} ${header} PARENT_SCOPE)
  add_cuda_test(emulated mutants/${name} 0 $<TARGET_FILE:mutant_tests> "--test-case=${case}")
  set_tests_properties(emulated/mutants/${name} PROPERTIES
    PASS_REGULAR_EXPRESSION "ERROR: CHECK.* is NOT correct")
endfunction()

add_mutant(removed_barrier kernels/row.cuh
  "__syncthreads();  // every warp has written" "" "a row of several warps*")
add_mutant(wrong_leading_dimension cuda/gemm/plan.hpp
  "columns, rows, form.leading_dimension)" "columns, rows, columns)" "a product of rows with gaps*")
add_mutant(dropped_event_wait cuda/uploads.hpp
  "landed_.block(cuda::stream());" "" "a large upload*")
add_mutant(dropped_wait_for_compute dist/nccl/communicator.hpp
  "work.ready.block(side_);" "" "a collective waits for the compute stream")
add_mutant(dropped_wait_for_nccl dist/nccl/communicator.hpp
  "work.done.block(cuda::stream());" "" "the compute stream waits for a collective")

list(REMOVE_DUPLICATES headers)
foreach(header IN LISTS headers)
  get_property(text DIRECTORY PROPERTY ${header})
  file(GENERATE OUTPUT "${mutated}/retape/${header}" CONTENT "${text}")
endforeach()
