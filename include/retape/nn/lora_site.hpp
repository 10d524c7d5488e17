// One nn::Linear of a module with its adapter, whatever its type and device. Only .ipp files
// include this.
#pragma once

#include <fnmatch.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <string>
#include <vector>

#include "retape/core/distributions.hpp"
#include "retape/core/random.hpp"
#include "retape/nn/members.hpp"

namespace retape::detail {

inline constexpr Index max_lora_rank = 4096;

/// `wide` is a contiguous array of float or double.
inline std::vector<double> weights_on_host(const Array& wide) {
  const auto download = [&]<class Number>(std::vector<Number> host) {
    wide.type->download(wide.address(), host.data(), host.size() * sizeof(Number));
    return std::vector<double>(host.begin(), host.end());
  };
  const Index count = wide.shape().numel();
  return wide.type->element_bytes == sizeof(double) ? download(std::vector<double>(count))
                                                    : download(std::vector<float>(count));
}

inline void upload_weights(const std::vector<double>& values, const Array& wide) {
  const auto upload = [&]<class Number>(const std::vector<Number>& host) {
    wide.type->upload(host.data(), wide.address(), host.size() * sizeof(Number));
  };
  if (wide.type->element_bytes == sizeof(double)) {
    upload(values);
  } else {
    upload(std::vector<float>(values.begin(), values.end()));
  }
}

/// One nn::Linear of a module, and the adapter that it has or could have.
class LoraSite {
 public:
  LoraSite(const Members& members, const LinearFields& fields)
      : fields_(fields),
        weight_name_(members.parameters[fields.weight_position].first),
        weight_(members.parameters[fields.weight_position].second.get()) {}

  ParameterState& weight() const { return *weight_; }
  ParameterState* a() const { return fields_.lora_a->get().get(); }
  ParameterState* b() const { return fields_.lora_b->get().get(); }
  bool adapted() const { return a() != nullptr; }

  bool matches(const std::string& glob) const {
    return fnmatch(glob.c_str(), path().c_str(), 0) == 0;
  }

  std::string path() const {
    const std::size_t dot = weight_name_.rfind('.');
    return weight_name_.substr(0, dot == std::string::npos ? 0 : dot);
  }

  void require_untied(std::string_view op) const {
    require(weight_->owners == 1, op, "'", weight_name_,
            "' is tied to another parameter, which merging its adapter would change too");
  }

  /// A starts as a Linear's weight does. B starts at zero, so the layer's result does not change.
  void adapt(Index rank, double scale, ParameterList& adapters) const {
    const Index inputs = weight_->shape[1];
    const double bound = 1 / std::sqrt(static_cast<double>(std::max<Index>(inputs, 1)));
    const auto add = [&](OwnedState& field, const Shape& shape, std::string_view name) {
      check_sizes(shape, "add_lora");
      field = std::make_shared<ParameterState>(weight_->type(), shape, *weight_->kernels);
      field->name = std::make_shared<const std::string>(child_path(path(), name));
      AnyParameter adapter(field.get(), *field->name);
      Access::field(adapter) = field.field();
      adapters.push_back(adapter);
      field->unlisted = true;  // so that an optimizer from before this call notices it
    };
    add(*fields_.lora_a, {rank, inputs}, "lora_A.weight");
    add(*fields_.lora_b, {weight_->shape[0], rank}, "lora_B.weight");
    std::vector<double> values(rank * inputs);
    const RandomDraw draw = default_generator().draw();
    for (std::size_t k = 0; k < values.size(); ++k) {
      const PhiloxBlock words = philox(draw, k);
      values[k] = (2 * Uniform<double>{}(words.a, words.b) - 1) * bound;
    }
    const Array drawn = Array::allocate(weight_->type().widened(), {rank, inputs});
    upload_weights(values, drawn);
    (*fields_.lora_a)->assign(drawn);
    (*fields_.lora_b)->adapter_scale = scale;
    weight_->set_trainable(false);
  }

  /// Computes `weight + scale * B A` in the wide type. The host holds a band of rows at a time.
  Array merged() const {
    const std::vector<double> down = weights_on_host(a()->widened_copy());
    const std::vector<double> up = weights_on_host(b()->widened_copy());
    Array result = weight_->widened_copy();
    const Index rank = a()->shape[0];
    const Index rows = weight_->shape[0];
    const Index inputs = weight_->shape[1];
    const Index band_rows = ceil_div(Index{1} << 18U, std::max<Index>(inputs, 1));
    for (Index first = 0; first < rows; first += band_rows) {
      const Array band =
          result.viewed(result.layout.sliced(0, first, std::min(band_rows, rows - first)));
      std::vector<double> sum = weights_on_host(band);
      for (Index row = 0; row < band.shape()[0]; ++row) {
        for (Index k = 0; k < rank; ++k) {
          const double factor = b()->adapter_scale * up[(first + row) * rank + k];
          for (Index column = 0; column < inputs; ++column) {
            sum[row * inputs + column] += factor * down[k * inputs + column];
          }
        }
      }
      upload_weights(sum, band);
    }
    return result;
  }

  void merge() const {
    weight_->keep_master();
    weight_->assign(merged());
    *fields_.lora_a = {};
    *fields_.lora_b = {};
  }

 private:
  LinearFields fields_;
  std::string weight_name_;
  ParameterState* weight_;
};

/// Lists every Linear. One that is shared comes once for each of its paths.
inline std::vector<LoraSite> lora_sites(const Members& members) {
  std::vector<LoraSite> sites;
  for (const LinearFields& fields : members.linears) sites.emplace_back(members, fields);
  return sites;
}

/// Lists the Linears that have an adapter. It throws unless all of them can be merged.
inline std::vector<LoraSite> sites_to_merge(const Members& members, std::string_view op) {
  std::vector<LoraSite> sites = lora_sites(members);
  std::erase_if(sites, [](const LoraSite& site) { return !site.adapted(); });
  for (const LoraSite& site : sites) site.require_untied(op);
  return sites;
}

}  // namespace retape::detail
