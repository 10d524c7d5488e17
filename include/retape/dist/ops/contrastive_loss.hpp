// CLIP's contrastive loss over the embeddings of all ranks.
#pragma once

#include <numeric>
#include <vector>

#include "retape/dist/collectives.hpp"
#include "retape/dist/ops/all_gather.hpp"
#include "retape/ops/cross_entropy.hpp"
#include "retape/ops/linear.hpp"

namespace retape::dist {

struct ContrastiveLossOptions {
  /// Scores only this rank's rows against all, which saves memory. The gradients are the same.
  bool local_loss = false;
};

/// CLIP's loss over the pairs of all ranks: the mean of the two cross-entropies of
/// `scale * a * transpose(b)`, for a and b [rows, width]. It is a collective, and ranks may have
/// any number of rows. Give `DataParallel` that number as the weight.
template <FloatingTensor A, FloatingTensor B, FloatingTensor Scale>
Tensor<Wide<ElementOf<A>>, DeviceOf<A>> contrastive_loss(
    const World& world, const A& a, const B& b, const Scale& scale,
    const ContrastiveLossOptions& options = {}) {
  using Numbers = Tensor<Wide<ElementOf<A>>, DeviceOf<A>>;
  detail::check_same_type<A, B>();
  detail::group_of(world).sharing_failure([&] {
    require(a.dim() == 2 && a.shape() == b.shape() && scale.shape().empty(), "contrastive_loss",
            "embeddings of shape ", a.shape(), " and ", b.shape(), " and a scale of ",
            scale.shape(), " must be [rows, width], [rows, width] and []");
  });
  const Numbers own_a = cast<Wide<ElementOf<A>>>(a);
  const Numbers own_b = cast<Wide<ElementOf<A>>>(b);
  const Numbers factor = cast<Wide<ElementOf<A>>>(scale);
  const Numbers all_a = all_gather(world, own_a);
  const Numbers all_b = all_gather(world, own_b);

  Index first = 0;
  if (options.local_loss) {
    const std::vector<Index> rows = all_gather(world, own_a.size(0));
    first = std::reduce(rows.begin(), rows.begin() + world.rank());
  }
  const auto one_way = [&](const Numbers& rows, const Numbers& columns) {
    return cross_entropy(linear(rows * factor, columns),
                         arange<Index, DeviceOf<A>>(first, first + rows.size(0)));
  };
  const Numbers a_to_b = one_way(options.local_loss ? own_a : all_a, all_b);
  return (a_to_b + one_way(options.local_loss ? own_b : all_b, all_a)) / 2;
}

}  // namespace retape::dist
