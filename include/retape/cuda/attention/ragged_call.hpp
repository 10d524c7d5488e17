// cuDNN's attention over sequences of any lengths, packed or padded, with one call for each piece.
// Dropout comes as a mask of ours, since cuDNN's own rounds the probability and differs from the
// CPU's.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "retape/cuda/attention/fused_arrays.hpp"
#include "retape/cuda/attention/ragged_table.hpp"
#include "retape/kernels/key_order.cuh"

namespace retape::detail::gpu {

template <class T>
class RaggedCall {
 public:
  explicit RaggedCall(const AttentionArguments<T>& args)
      : args_(args),
        pieces_(ragged_pieces(args)),
        query_(tokens_of(args.query, args.packed.queries), FusedForm::token_rows),
        key_(tokens_of(args.key, args.packed.keys), FusedForm::token_rows),
        value_(tokens_of(args.value, args.packed.keys), FusedForm::token_rows) {}

  bool forward(T* output, float* normalisers) const {
    if (leaves_some_out()) {
      clear(output, queries_ * output_row_ * sizeof(T));
      clear(normalisers, queries_ * heads_ * 2 * sizeof(float));
    }
    return std::ranges::all_of(pieces_, [&](const RaggedPiece& piece) {
      const Call call(*this, piece);
      if (!fused_attention->forward(call.problem, call.tensors,
                                    output + piece.query_start * output_row_,
                                    call.log_sums.data())) {
        return false;
      }
      call.move_log_sums(false, call.log_sums.data(), normalisers + first_log_sum(piece));
      return true;
    });
  }

  bool backward(const T* output, const float* normalisers, const Strided<const T>& output_grad,
                const AttentionGradients<T>& grads) const {
    const FusedInput<T> incoming(tokens_of(output_grad, args_.packed.queries),
                                 FusedForm::contiguous);
    if (leaves_some_out()) {
      if (grads.query != nullptr) clear(grads.query, queries_ * query_row_ * sizeof(T));
      if (grads.key != nullptr) clear(grads.key, keys_ * key_row_ * sizeof(T));
      if (grads.value != nullptr) clear(grads.value, keys_ * value_row_ * sizeof(T));
    }
    return std::ranges::all_of(pieces_, [&](const RaggedPiece& piece) {
      const Call call(*this, piece);
      call.move_log_sums(true, normalisers + first_log_sum(piece), call.log_sums.data());
      const auto from = [](T* all, Index first) { return all != nullptr ? all + first : nullptr; };
      T* const key_grad = from(grads.key, piece.key_start * key_row_);
      T* const value_grad = from(grads.value, piece.key_start * value_row_);
      const bool moved = call.order.sources != nullptr;
      const FusedTarget<T> query(from(grads.query, piece.query_start * query_row_),
                                 call.queries * query_row_);
      const FusedTarget<T> key(moved ? nullptr : key_grad, call.keys * key_row_);
      const FusedTarget<T> value(moved ? nullptr : value_grad, call.keys * value_row_);
      const Index first = piece.query_start * output_row_;
      if (!fused_attention->backward(call.problem, call.tensors, output + first,
                                     call.log_sums.data(), incoming.data() + first,
                                     {query.data(), key.data(), value.data()})) {
        return false;
      }
      if (moved) {
        call.move_keys({key.data(), key_row_, key_row_, key_grad},
                       {value.data(), value_row_, value_row_, value_grad}, true);
      }
      return true;
    });
  }

 private:
  /// What both passes give cuDNN for one piece.
  struct Call {
    Call(const RaggedCall& whole, const RaggedPiece& piece)
        : queries(piece.sequences.back().query_start + piece.sequences.back().queries),
          keys(piece.sequences.back().key_start + piece.sequences.back().keys),
          problem(whole.rounded_problem(piece)),
          tensors{whole.query_.data() + piece.query_start * whole.query_.steps()[1],
                  whole.key_.data() + piece.key_start * whole.key_.steps()[1],
                  whole.value_.data() + piece.key_start * whole.value_.steps()[1]},
          table(piece, problem),
          grid{table.sequences(), problem.heads, problem.queries, problem.keys},
          log_sum_layout(whole.log_sum_layout()),
          log_sums(problem.batch * problem.heads * problem.queries) {
      table.describe(tensors);
      if (whole.args_.padded.data != nullptr) put_visible_keys_first(whole, piece);
      if (whole.args_.dropout.drops()) write_dropout_mask(whole.args_);
    }

    void move_log_sums(bool back, const float* from, float* to) const {
      launch_each("attention", problem.batch * problem.heads * problem.queries,
                  kernels::MoveLogSums{grid, log_sum_layout, back, from, to});
    }

    void move_keys(const kernels::MovedRows<T>& key_rows, const kernels::MovedRows<T>& value_rows,
                   bool back) const {
      launch_each("attention", keys * (key_rows.width + value_rows.width) / lanes<T>,
                  kernels::MoveKeys<T>{order, key_rows, value_rows, back});
    }

    void put_visible_keys_first(const RaggedCall& whole, const RaggedPiece& piece) {
      const Strided<const bool>& padded = whole.args_.padded;
      const Strides& steps = padded.layout.strides;
      const kernels::RaggedSequence& first = piece.sequences.front();
      order = {std::ssize(piece.sequences), first.keys, sources.emplace(keys).data()};
      launch("attention", kernels::order_keys<std::int32_t>, warp_per_row(order.batch), order,
             first_of(padded) + first.number * steps[0], steps[0], steps[1], table.key_lengths());
      T* const key = moved.emplace(keys * (whole.key_row_ + whole.value_row_)).data();
      T* const value = key + keys * whole.key_row_;
      move_keys(
          {static_cast<const T*>(tensors.key), whole.key_.steps()[1], whole.key_row_, key},
          {static_cast<const T*>(tensors.value), whole.value_.steps()[1], whole.value_row_, value},
          false);
      tensors.key = key;
      tensors.value = value;
    }

    void write_dropout_mask(const AttentionArguments<T>& args) {
      const Index count = problem.batch * problem.heads * problem.queries * problem.keys;
      const kernels::MaskLayout layout{0, args.query.layout.shape[1], args.key.layout.shape[1]};
      tensors.dropout_mask = mask.emplace(count).data();
      launch_each("attention", count / lanes<T>,
                  kernels::WriteDropoutMask<T>{grid, table.key_lengths(), order.sources, layout,
                                               args.dropout, mask->data()});
    }

    Index queries;  ///< the tokens from the piece's first to its last, as is the next
    Index keys;
    FusedProblem problem;
    FusedTensors tensors;
    RaggedTable table;
    kernels::RaggedGrid grid;
    kernels::LogSumLayout log_sum_layout;
    Scratch<float> log_sums;
    kernels::KeyOrder order{};
    std::optional<Scratch<std::int32_t>> sources;
    std::optional<Scratch<T>> moved;
    std::optional<Scratch<T>> mask;
  };

  /// Packed rows become a batch of one sequence with all tokens.
  static Strided<const T> tokens_of(Strided<const T> array, const Index* offsets) {
    Shape& shape = array.layout.shape;
    if (offsets != nullptr) shape = shape.with(1, offsets[shape[0]]).with(0, 1);
    return array;
  }

  static Index token_count(const Strided<const T>& array, const Index* offsets) {
    return tokens_of(array, offsets).layout.shape.slice(0, 2).numel();
  }

  bool leaves_some_out() const {
    Index count = 0;
    for (const RaggedPiece& piece : pieces_) count += std::ssize(piece.sequences);
    return count < args_.query.layout.shape[0];
  }

  FusedProblem rounded_problem(const RaggedPiece& piece) const {
    FusedProblem p = problem_of(args_, query_, key_, value_);
    p.batch = piece.slots();
    p.queries = piece.queries;
    p.keys = piece.keys;
    if (args_.padded.data != nullptr) {  // they are moved
      p.key_steps[1] = key_row_;
      p.value_steps[1] = value_row_;
    }
    p.query_steps[0] = p.queries * p.query_steps[1];
    p.key_steps[0] = p.keys * p.key_steps[1];
    p.value_steps[0] = p.keys * p.value_steps[1];
    p.ragged = true;
    if (args_.dropout.drops()) p.dropout_scale = static_cast<float>(args_.dropout.scale);
    return p;
  }

  /// It is the layout that the tiles and a dense call have, so any backward can follow any forward.
  kernels::LogSumLayout log_sum_layout() const {
    if (args_.packed.queries != nullptr) return {2 * heads_, 2, 2 * heads_, 1};
    return {heads_, args_.query.layout.shape[1], 1, queries_ * heads_};
  }

  Index first_log_sum(const RaggedPiece& piece) const {
    return piece.query_start * log_sum_layout().start_step;
  }

  const AttentionArguments<T>& args_;
  Index heads_ = args_.query.layout.shape[2];
  Index query_row_ = heads_ * args_.query.layout.shape[3];
  Index output_row_ = heads_ * args_.value.layout.shape[3];
  Index key_row_ = query_row_ / args_.group();
  Index value_row_ = output_row_ / args_.group();
  Index queries_ = token_count(args_.query, args_.packed.queries);
  Index keys_ = token_count(args_.key, args_.packed.keys);
  std::vector<RaggedPiece> pieces_;
  FusedInput<T> query_;
  FusedInput<T> key_;
  FusedInput<T> value_;
};

}  // namespace retape::detail::gpu
