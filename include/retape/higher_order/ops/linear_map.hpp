// A linear map and its transpose. Each is the other's backward, so two kernels give every order.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "retape/higher_order/ops/own_kernels.hpp"

namespace retape::detail::higher {

struct LinearMap {
  /// Fills `to`. `from` has the other side's arrays, and then the constants, such as indices.
  using Kernel = std::function<void(std::vector<Array> from, std::span<const Array> to)>;

  struct Side {
    std::string name;  ///< of the op that writes this side
    std::vector<Form> forms;
    Kernel write;
  };

  static constexpr int domain = 0, range = 1;
  std::array<Side, 2> sides;
};

/// Computes side `to` of the map. An undefined tensor of the other side stands for zeros.
inline Variables apply_linear(const std::shared_ptr<const LinearMap>& map, int to, Variables from,
                              const Variables& constants = {});

class LinearOperation final : public Differentiable {
 public:
  LinearOperation(std::shared_ptr<const LinearMap> map, int to) : map_(std::move(map)), to_(to) {}

  std::string_view name() const override { return map_->sides[to_].name; }

  Reads reads(Wanted /*wanted*/) const override {
    return {.inputs = ~(position_bit(sources()) - 1)};
  }

  void forward(std::span<const Operand> inputs, std::span<const Array> outputs,
               void* /*workspace*/) const override {
    map_->sides[to_].write(arrays_of(inputs), outputs);
  }

 private:
  int sources() const { return static_cast<int>(map_->sides[1 - to_].forms.size()); }

  void give_gradients(TensorFrame& frame) const override {
    Variables gradients;
    for (int k = 0; k < frame.output_count(); ++k) gradients.push_back(frame.output_grad(k));
    Variables constants;
    for (int i = sources(); i < frame.input_count(); ++i) constants.push_back(frame.input(i));
    Variables terms = apply_linear(map_, 1 - to_, std::move(gradients), constants);
    for (int i = 0; i < sources(); ++i) frame.give(i, std::move(terms[i]));
  }

  std::shared_ptr<const LinearMap> map_;
  int to_;
};

inline Variables apply_linear(const std::shared_ptr<const LinearMap>& map, int to, Variables from,
                              const Variables& constants) {
  const std::vector<Form>& forms = map->sides[1 - to].forms;
  for (std::size_t k = 0; k < forms.size(); ++k) {
    from[k] =
        from[k].array.defined() ? converted(std::move(from[k]), *forms[k].type) : zeros(forms[k]);
  }
  from.insert(from.end(), constants.begin(), constants.end());
  return record(std::make_unique<LinearOperation>(map, to), std::move(from), map->sides[to].forms);
}

}  // namespace retape::detail::higher
