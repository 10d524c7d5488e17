// error: retape: mixed element types or devices; convert with cast<T> or to<Device>
#include <retape/retape.hpp>

auto mixed(const retape::Tensor<float>& a, const retape::Tensor<double>& b) { return a + b; }
