// Compiled for the narrowest vectors and linked before the tests of wider ones, which fail if the
// linker gives them any of this code.
#include <retape/cpu/gemm/blocked.hpp>

void multiply_with_narrow_vectors(const retape::detail::cpu::GemmArguments<float, float>& args) {
  retape::detail::cpu::blocked_gemm<retape::detail::cpu::VectorKernel<float>>(args);
}
