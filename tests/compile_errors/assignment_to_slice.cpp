// error: 'this' argument
#include <retape/retape.hpp>

void overwrite(retape::Tensor<float>& x, const retape::Tensor<float>& y) { x.slice(0, 0, 1) = y; }
