// The folders that fixtures/make_models.py writes, and ways to compare with them.
#pragma once

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <string>
#include <vector>

#include <retape/data/json.hpp>
#include <retape/io/files.hpp>
#include <retape/io/pretrained.hpp>
#include <retape/retape.hpp>

#include "support/bits.hpp"
#include "support/files.hpp"

namespace model_tests {

namespace rt = retape;
namespace io = rt::io;
namespace nn = rt::nn;
namespace models = rt::models;
using doctest::Contains;
using rt::Index;
using rt::testing::bits;
using rt::testing::ScratchFolder;

using Values = rt::Tensor<float>;
using Names = std::vector<std::string>;
using Weights = std::map<std::string, Values>;
using Encoder = models::Bert<float>;
using Classifier = models::BertForSequenceClassification<float>;
using MaskedLm = models::BertForMaskedLM<float>;
using VitClassifier = models::VitForImageClassification<float>;

inline std::string fixture(const std::string& name) { return RETAPE_FIXTURES "/models/" + name; }

inline io::Safetensors expected_of(const std::string& name) {
  return io::Safetensors(fixture(name) + "/expected.safetensors");
}

inline models::TokenBatch<> batch_of(const std::string& name) {
  const io::Safetensors file = expected_of(name);
  models::TokenBatch<> batch{file.read<Index>("input_ids"), file.read<bool>("padding_mask")};
  if (file.tensors().contains("token_type_ids")) {
    batch.token_type_ids = file.read<Index>("token_type_ids");
  }
  return batch;
}

template <class Model>
Model loaded(const std::string& folder) {
  Model model = [&] {
    if constexpr (std::constructible_from<Model, models::BertConfig>) {
      return Model(io::read_bert_config(folder));
    } else {
      return Model(io::read_vit_config(folder));
    }
  }();
  REQUIRE(rt::detail::join(io::load_pretrained(model, folder)) == "");
  return model;
}

inline Weights weights_in(const std::string& folder) {
  const io::Safetensors file(folder + "/model.safetensors");
  Weights weights;
  for (const auto& [name, tensor] : file.tensors()) weights[name] = file.read<float>(name);
  return weights;
}

inline Weights weights_of(const rt::ParameterList& parameters) {
  Weights weights;
  for (const rt::AnyParameter& parameter : parameters) {
    weights[parameter.name()] = parameter.as<float>().detach();
  }
  return weights;
}

inline bool identical(const Weights& a, const Weights& b) {
  return std::ranges::equal(a, b, [](const auto& x, const auto& y) {
    return x.first == y.first && bits(x.second) == bits(y.second);
  });
}

/// The largest difference, relative to the largest expected value or `floor`. A NaN is infinite.
inline double error_of(const Values& actual, const Values& expected, double floor = 0) {
  REQUIRE(actual.shape() == expected.shape());
  const std::vector<float> ours = actual.to_vector();
  const std::vector<float> theirs = expected.to_vector();
  double error = 0;
  for (std::size_t k = 0; k < ours.size(); ++k) {
    if (std::isnan(ours[k])) return INFINITY;
    error = std::max<double>(error, std::abs(ours[k] - theirs[k]));
    floor = std::max<double>(floor, std::abs(theirs[k]));
  }
  return error / floor;
}

}  // namespace model_tests
