// What ops hand to a backend, where a list of pointers and sizes would be too long to read.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "retape/core/activations.hpp"
#include "retape/core/dtype.hpp"
#include "retape/core/fold.hpp"
#include "retape/core/layout.hpp"
#include "retape/core/normaliser.hpp"
#include "retape/core/philox.hpp"

namespace retape::detail {

/// Contiguous rows of equal length.
struct Rows {
  Index count;
  Index width;

  static Rows of(const Shape& shape, int trailing_axes = 1) {
    const AxisSplit split = split_around(shape, shape.rank() - trailing_axes, shape.rank());
    return {split.outer, split.size};
  }
};

/// LayerNorm, or RMSNorm when not `centered`. The weight and the bias may be null.
template <class T>
struct NormArguments {
  Rows rows;
  bool centered;
  double eps;
  const T* input;
  const T* weight;
};

/// With an `addend`, the norm is of input + addend, which is written to `sum`.
template <class T>
struct NormResidual {
  const T* addend = nullptr;
  T* sum = nullptr;
};

/// The gradients that a norm's backward writes. Each may be null.
template <class T>
struct NormGradients {
  T* input;
  Wide<T>* weight;
  Wide<T>* bias;
};

template <class T>
struct CrossEntropyArguments {
  Rows rows;
  const T* logits;
  const Index* labels;
  const Wide<T>* class_weights;  ///< may be null
  Index ignore_index;
  double label_smoothing;

  RETAPE_HOST_DEVICE Wide<T> class_weight(Index label) const {
    return class_weights != nullptr ? class_weights[label] : Wide<T>{1};
  }
};

/// One step of a softmax whose rows come in pieces.
template <class T>
struct SoftmaxPiece {
  Rows rows;
  const Wide<T>* logits;
  /// Each row's largest logit so far, and its sum of exp(logit - largest). They start as the lowest
  /// finite number and 0.
  Normaliser<Wide<T>>* running;
  Wide<T>* decays;  ///< gets the factor by which each row's earlier terms have shrunk
  T* terms;         ///< gets this piece's terms of those sums. It may be `logits`
};

/// The type in which a float layer's frozen weight is stored, if that is not float.
enum class Narrow : std::uint8_t { no, bf16, fp16 };

/// A contiguous weight [width, input width]. A narrow one gives the bits that it would give
/// widened.
template <class T>
struct LinearWeight {
  const void* data;
  Narrow narrow = Narrow::no;

  /// The weight from that element on.
  LinearWeight from(Index element) const {
    const Index bytes = narrow == Narrow::no ? sizeof(T) : 2;
    return {static_cast<const char*>(data) + element * bytes, narrow};
  }
};

/// out = a * weight + bias, or out += a * weight. The weight is stored as [depth, columns], or as
/// [columns, depth] if it is `transposed`.
template <class T, class Out>
struct WeightProduct {
  Rows rows;  ///< of `a`, whose width is the depth
  const T* a;
  LinearWeight<T> weight;
  Index columns;
  bool transposed;
  Out* out;
  const Out* bias = nullptr;
  bool add = false;
};

/// One linear layer: its weight [width, input width], its optional bias, and its output.
template <class T>
struct LinearLayer {
  Index width;
  LinearWeight<T> weight;
  const T* bias;
  T* out;
};

inline constexpr std::size_t most_linear_layers = 3;

/// The input of linear layers, which read `activation(data)` if there is an activation.
template <class T>
struct LinearInput {
  Rows rows;
  const T* data;
  std::optional<nn::Activation> activation{};
};

/// What follows a linear layer: out = residual + dropout(out). The residual may be null.
template <class T>
struct LinearEpilogue {
  DropoutMask dropout{};
  const T* residual = nullptr;
};

/// Where the sequences of packed queries and keys start, in the host's memory. Each list has one
/// entry more than the batch.
struct PackedRows {
  const Index* queries = nullptr;
  const Index* keys = nullptr;
};

/// Which keys a query sees. Unless the mask is `on`, it sees all.
struct CausalMask {
  bool on = false;
  Index offset = 0;  ///< query i stands at the place of key i + offset
  Index window = 0;  ///< how many keys it sees, up to and with that one; 0 for no limit

  /// The first key that a query sees, and the one after its last. Neither is above `keys`.
  RETAPE_HOST_DEVICE Index first_key(Index query, Index keys) const {
    const Index first = window > 0 ? query + offset + 1 - window : 0;
    return first < 0 ? 0 : first < keys ? first : keys;
  }
  RETAPE_HOST_DEVICE Index end_key(Index query, Index keys) const {
    return on && query + offset < keys ? query + offset + 1 : keys;
  }
};

/// Query head h uses key head h / (heads / key heads).
///
/// With `packed` rows, the lengths in these shapes are the longest, and the strides of the batch
/// are zero. The output and the gradients are then [tokens, heads, width], and there is neither a
/// bias nor padding.
template <class T>
struct AttentionArguments {
  Strided<const T> query;      ///< [batch, queries, heads, width]
  Strided<const T> key;        ///< [batch, keys, key heads, width]
  Strided<const T> value;      ///< [batch, keys, key heads, value width]
  Strided<const T> bias;       ///< [batch, heads, queries, keys], broadcast by strides; optional
  Strided<const bool> padded;  ///< [batch, keys]; optional
  double scale;
  CausalMask causal;
  DropoutMask dropout;  ///< over [batch, heads, queries, keys]
  PackedRows packed{};

  /// How many query heads share each key head.
  Index group() const {
    return key.layout.shape[2] > 0 ? query.layout.shape[2] / key.layout.shape[2] : 1;
  }
};

/// Attention's backward overwrites the first three gradients, which are contiguous, and adds to
/// the bias's. Each may be null.
template <class T>
struct AttentionGradients {
  T* query;
  T* key;
  T* value;
  Strided<Wide<T>> bias;
};

/// A contiguous gradient of the wide type.
struct GradientSpan {
  void* data;
  Index count;
};

}  // namespace retape::detail
