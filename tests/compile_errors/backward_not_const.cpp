// error: retape: an op's backward must be `void backward(const Backward<T, Device>&) const`
#include <retape/retape.hpp>

struct Identity {
  static constexpr std::string_view name = "identity";
  retape::Shape shape(retape::InputShapes in) const { return in[0]; }
  void forward(const retape::Forward<float>& pass) const { pass.set_output(0, pass.input(0)); }
  void backward(const retape::Backward<float>& pass) { pass.add_input_grad(0, pass.output_grad()); }
};

retape::Tensor<float> same(const retape::Tensor<float>& x) { return apply_op(Identity{}, x); }
