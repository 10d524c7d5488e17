// The memory that attention packs a head's matrices into.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "retape/core/bytes.hpp"
#include "retape/cpu/attention/head.hpp"
#include "retape/cpu/memory.hpp"

namespace retape::detail::cpu {

template <class C>
struct AttentionPanels {
  Panel<C> query, key, key_t, value, value_t, key_mask, scores, sums;
  Panel<C> output_grad, score_grads, key_grad, value_grad;

  [[gnu::noinline]] static AttentionPanels& of_this_thread() {
    thread_local AttentionPanels panels;
    return panels;
  }

  template <class T>
  void prepare(const AttentionHead<T>& head) {
    head.pack(head.args.query, false, static_cast<C>(head.args.scale), query);
    head.pack_transposed(head.args.key, key, key_t);
    head.pack_key_mask(key_mask);
    scores.resize(tile_queries, std::min(tile_keys, head.keys));
  }
};

/// Gives the panels for the tasks of one pass. A short head is packed into buffers that each thread
/// keeps. A long one is packed into scratch, so that a budget counts it and it is freed afterwards.
template <class C>
class AttentionMemory {
 public:
  template <class T>
  AttentionMemory(const AttentionArguments<T>& args, bool backward, Index tasks) : tasks_(tasks) {
    const Index queries = args.query.layout.shape[1];
    const Index keys = args.key.layout.shape[1];
    const Index width = args.query.layout.shape[3];
    const Index value_width = args.value.layout.shape[3];
    const auto size = &Panel<C>::elements;
    const Index in_backward = backward ? 1 : 0;
    const std::array<Part, 9> parts{
        {{&Panels::query, size(queries, width)},
         {&Panels::key, size(round_up(keys, lanes), width)},
         {&Panels::key_t, size(round_up(width, lanes), keys)},
         {&Panels::value, size(round_up(keys, lanes), value_width)},
         {&Panels::key_mask, size(1, keys)},
         {&Panels::value_t, in_backward * size(round_up(value_width, lanes), keys)},
         {&Panels::output_grad, in_backward * size(queries, value_width)},
         {&Panels::key_grad, in_backward * size(keys, width)},
         {&Panels::value_grad, in_backward * size(keys, value_width)}}};
    Index each = 0;
    for (const Part& part : parts) each += part.elements;
    if (static_cast<std::size_t>(each) * sizeof(C) <= most_kept_bytes) return;

    panels_.resize(static_cast<std::size_t>(buffer_sets(tasks)));
    C* next = scratch_.emplace(std::ssize(panels_) * each).data();
    if (rehearsing()) return;
    for (Panels& panels : panels_) {
      for (const Part& part : parts) {
        (panels.*part.panel).borrow(next, part.elements);
        next += part.elements;
      }
    }
  }

  /// No other thread has these panels while the calling one runs `task`.
  AttentionPanels<C>& for_task(Index task) {
    if (panels_.empty()) return Panels::of_this_thread();
    return panels_[buffer_set_of(task, tasks_, std::ssize(panels_))];
  }

 private:
  using Panels = AttentionPanels<C>;
  static constexpr std::size_t most_kept_bytes = 2_MiB;

  /// A panel whose size grows with the lengths of the sequences.
  struct Part {
    Panel<C> Panels::* panel;
    Index elements;
  };

  Index tasks_;
  std::optional<Scratch<C>> scratch_;
  std::vector<Panels> panels_;
};

}  // namespace retape::detail::cpu
