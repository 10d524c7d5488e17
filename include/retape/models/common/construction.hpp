// Helpers that several families use to build their layers and to run their blocks.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "retape/nn/embedding.hpp"
#include "retape/nn/members.hpp"
#include "retape/nn/one_token.hpp"
#include "retape/tensor/checkpoint.hpp"

namespace retape::detail {

template <Floating T, DeviceTag Device>
void initialize_members(const Members& members, double stddev) {
  for (const auto& [name, state] : members.parameters) {
    Parameter<T, Device> parameter;
    Access::state(parameter) = state;
    if (parameter.dim() > 1) nn::init::normal_(parameter, 0, stddev);
    if (name.ends_with("bias")) nn::init::constant_(parameter, 0);
  }
}

/// Gives a module normal weights and zero biases. Norms, whose weights have one axis, stay as they
/// are. It makes no ParameterList, which would hide that an enclosing `visit` forgot the module.
template <Floating T, DeviceTag Device>
void initialize_normally(nn::Module auto& module, double stddev) {
  initialize_members<T, Device>(members_of(module), stddev);
}

template <Floating T, DeviceTag Device>
nn::Linear<T, Device> normal_linear(Index in_features, Index out_features, double stddev) {
  nn::Linear<T, Device> layer(in_features, out_features);
  layer.initialize_normally(stddev);
  return layer;
}

void check_labels(Index num_labels, const std::vector<std::string>& id2label, std::string_view op);

/// Builds a table of normal rows, but for a padding row of zeros.
template <Floating T, DeviceTag Device>
nn::Embedding<T, Device> normal_embedding(Index rows, Index width, double stddev,
                                          std::optional<Index> padding = {}) {
  nn::Embedding<T, Device> table;
  table.padding_idx = padding;
  table.weight = Parameter<T, Device>::zeros({rows, width});
  // A config may name a padding token that the table has no row for.
  const bool has_row = padding && *padding >= 0 && *padding < rows;
  nn::init::embedding_(table.weight, stddev, has_row ? padding : std::nullopt);
  return table;
}

/// The rate rises evenly from 0 in the first block to `last_rate`.
double drop_path_at(Index layer, Index layers, double last_rate);

void check_token_rows(const Shape& shape, Index max_length, std::string_view model);

template <Floating T, DeviceTag Device>
Tensor<T, Device> run_blocks(const auto& blocks, bool checkpointing, Tensor<T, Device> x,
                             const auto&... context) {
  for (const auto& block : blocks) {
    x = checkpoint([&] { return block(x, context...); }, {.enabled = checkpointing});
  }
  return x;
}

/// Runs the blocks for a head that reads one token of each sequence, and returns that token.
template <Floating T, DeviceTag Device>
Tensor<T, Device> run_blocks_for(nn::Token token, const auto& blocks, bool checkpointing,
                                 const Tensor<T, Device>& x,
                                 const nn::AttentionMask<T, Device>& mask = {}) {
  if (blocks.empty()) {
    const OneToken<T, Device> chosen(token, mask.offsets);
    return chosen.as_rows(chosen.pick(x));
  }
  const Tensor<T, Device> input =
      run_blocks(std::span(blocks).first(blocks.size() - 1), checkpointing, x, mask);
  return checkpoint([&] { return blocks.back().one_token(input, token, mask); },
                    {.enabled = checkpointing});
}

/// The places `row * length + column` of the first tokens of each row, as many as `offsets` says.
std::vector<Index> leading_places(const SequenceOffsets& offsets, Index length);

}  // namespace retape::detail

#ifndef RETAPE_COMPILED
#include "retape/models/common/construction.ipp"
#endif
