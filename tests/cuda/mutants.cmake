# Proof that the emulated tests can fail: with one fault planted in a copy of a header, a case that
# passes in emulated_tests must find a wrong result. All faults are in one program, each behind
# PLANTED, which is true only in the run that RETAPE_MUTANT names it.
set(mutated "${CMAKE_CURRENT_BINARY_DIR}/mutated")
file(CONFIGURE OUTPUT mutants.cpp CONTENT [[
#include <cstdlib>
#include <string_view>
static const std::string_view mutant = std::getenv("RETAPE_MUTANT");
#include "@here@/offload_test.cu"
#include "@here@/sensitivity_test.cu"
#include "@here@/stream_order_test.cu"
]])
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
  string(REPLACE PLANTED "(mutant == \"${name}\")" wrong "${wrong}")
  string(REPLACE "${right}" "${wrong}" changed "${text}")
  if(changed STREQUAL text)
    message(FATAL_ERROR "${header} no longer has `${right}`; plant the fault ${name} anew")
  endif()
  set_property(DIRECTORY PROPERTY ${header} "${changed}")
  set(headers ${headers} ${header} PARENT_SCOPE)
  add_cuda_test(emulated mutants/${name} 0 $<TARGET_FILE:mutant_tests> "--test-case=${case}")
  set_tests_properties(emulated/mutants/${name} PROPERTIES ENVIRONMENT RETAPE_MUTANT=${name}
    PASS_REGULAR_EXPRESSION "ERROR: CHECK.* is NOT correct")
endfunction()

# The fault is that a statement is left out.
macro(add_omission name header statement case)
  add_mutant(${name} ${header} "${statement}" "if (!PLANTED) ${statement}" "${case}")
endmacro()

add_omission(removed_barrier kernels/row.cuh
  "__syncthreads();  // every warp has written" "a row of several warps*")
add_mutant(kept_ticket kernels/reduction.cuh
  "if (*last) tickets" "if (*last && !PLANTED) tickets" "a column's sum in one launch*")
add_mutant(wrong_leading_dimension cuda/gemm/plan.hpp "columns, rows, form.leading_dimension)"
  "columns, rows, PLANTED ? columns : form.leading_dimension)" "a product of rows with gaps*")
add_omission(dropped_wait_for_upload cuda/uploads.hpp
  "landed_.block(cuda::stream())" "a large upload*")
add_omission(early_reuse_of_pinned_block cuda/uploads.hpp
  "upload.finished.record(cuda::stream())" "a pinned block is not filled again*")
add_omission(dropped_wait_for_download cuda/downloads.hpp
  "arrived->synchronize()" "a late download*")
add_mutant(ignored_fault_of_other_rank kernels/indexing.cuh "if (all[rank].check == 0)"
  "if (all[rank].check == 0 || PLANTED)" "a bad index on another rank*")
add_omission(dropped_wait_for_compute dist/nccl/communicator.hpp
  "work.ready.block(channel.stream)" "a collective waits for the compute stream")
add_omission(dropped_wait_for_nccl dist/nccl/communicator.hpp
  "work.done.block(cuda::stream())" "the compute stream waits for a collective")
add_mutant(headers_behind_gradients dist/nccl/communicator.hpp
  "region.device == Cuda::name ? device_" "region.device == Cuda::name || PLANTED ? device_"
  "a header does not queue behind*")
add_omission(offload_before_compute cuda/host_tier.hpp
  "ready.block(stream)" "an offload waits for the compute stream")
add_omission(dropped_wait_for_offload cuda/host_tier.hpp
  "copied_.block(cuda::stream())" "a block is not used again before*")
add_omission(dropped_wait_for_prefetch cuda/host_tier.hpp
  "copied_.block(cuda::stream())" "the compute stream waits for a prefetch")

# With no fault planted, the same program passes.
add_cuda_test(emulated mutants/none 0 $<TARGET_FILE:mutant_tests>)
set_tests_properties(emulated/mutants/none PROPERTIES ENVIRONMENT RETAPE_MUTANT=none)

list(REMOVE_DUPLICATES headers)
foreach(header IN LISTS headers)
  get_property(text DIRECTORY PROPERTY ${header})
  file(GENERATE OUTPUT "${mutated}/retape/${header}" CONTENT "${text}")
endforeach()
