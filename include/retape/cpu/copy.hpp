// The CPU's copies between strided tensors and contiguous runs, with conversion.
#pragma once

#include <algorithm>
#include <array>

#include "retape/core/dtype.hpp"
#include "retape/core/instances.hpp"
#include "retape/core/layout.hpp"
#include "retape/cpu/threads.hpp"

namespace retape::detail::cpu {

/// Calls `run(offset, done, length)` for the evenly spaced runs that make up elements
/// [first, first + count) of a collapsed layout. The spacing is its last stride.
template <class Run>
void for_each_run(const Layout& layout, Index first, Index count, const Run& run) {
  const int last = layout.shape.rank() - 1;
  const Index* sizes = layout.shape.begin();
  const Index* strides = layout.strides.begin();
  std::array<Index, Shape::max_rank> position{};
  Index offset = layout.offset;
  for (int axis = last; axis >= 0; --axis) {
    position[axis] = first % sizes[axis];
    first /= sizes[axis];
    offset += position[axis] * strides[axis];
  }
  for (Index done = 0; done < count;) {
    const Index length = std::min(count - done, sizes[last] - position[last]);
    run(offset, done, length);
    done += length;
    position[last] += length;
    offset += length * strides[last];
    for (int axis = last; axis > 0 && position[axis] == sizes[axis]; --axis) {
      offset += strides[axis - 1] - sizes[axis] * strides[axis];
      position[axis] = 0;
      ++position[axis - 1];
    }
  }
}

inline bool is_one_run(const Layout& collapsed) {
  return collapsed.shape.rank() == 1 && collapsed.strides[0] == 1;
}

/// Elements [first, first + count) of a collapsed layout as a contiguous run of C: where they lie
/// if they are one already, else in `buffer`.
template <class From, class C>
[[gnu::noinline, gnu::flatten]] const C* read_run(const Strided<const void>& source, Index first,
                                                  Index count, C* buffer) {
  const auto* data = static_cast<const From*>(source.data);
  if constexpr (std::same_as<From, C>) {
    if (is_one_run(source.layout)) return data + source.layout.offset + first;
  }
  const Index stride = source.layout.strides[-1];
  for_each_run(source.layout, first, count, [=](Index offset, Index done, Index length) {
    const From* from = data + offset;
    C* to = buffer + done;
    if (stride == 1) {
      for_lanes(length, [=](Index i) { to[i] = convert<C>(from[i]); });
    } else if (stride == 0) {
      for_lanes(length, [to, value = convert<C>(*from)](Index i) { to[i] = value; });
    } else {
      for (Index i = 0; i < length; ++i) to[i] = convert<C>(from[i * stride]);
    }
  });
  return buffer;
}

/// Stores a contiguous run at elements [first, first + count) of a collapsed layout, or adds it.
template <bool add, class C, class To>
[[gnu::noinline, gnu::flatten]] void write_run(const C* values, const Strided<To>& target,
                                               Index first, Index count) {
  const auto put = [](To& place, C value) {
    if constexpr (add) {
      place = convert<To>(convert<Wide<To>>(place) + convert<Wide<To>>(value));
    } else {
      place = convert<To>(value);
    }
  };
  const Index stride = target.layout.strides[-1];
  for_each_run(target.layout, first, count, [&](Index offset, Index done, Index length) {
    To* to = target.data + offset;
    const C* from = values + done;
    if (stride == 1) {
      for_lanes(length, [=](Index i) { put(to[i], from[i]); });
    } else {
      for (Index i = 0; i < length; ++i) put(to[i * stride], from[i]);
    }
  });
}

template <bool add, class From, class To>
[[gnu::noinline]] void copy_or_add(const Strided<const From>& from, const Strided<To>& to) {
  const Strided<const void> source{from.data, from.layout.collapsed()};
  const Strided<To> target{to.data, to.layout.collapsed()};
  parallel_chunks(to.layout.shape.numel(), [&](Index first, Index count) {
    alignas(64) std::array<From, chunk_size> buffer;
    write_run<add>(read_run<From>(source, first, count, buffer.data()), target, first, count);
  });
}

struct Copying {
  template <class T>
  static void fill(const Strided<T>& target, T value) {
    if (target.layout.is_contiguous()) {
      return parallel_chunks(
          target.layout.shape.numel(),
          [=, offset = target.layout.offset, data = target.data](Index first, Index n) {
            for_lanes(n, [value, to = data + offset + first](Index i) { to[i] = value; });
          });
    }
    copy(Strided<const T>{&value, Layout{}.expanded(target.layout.shape)}, target);
  }

  template <class From, class To>
  static void copy(const Strided<const From>& from, const Strided<To>& to) {
    copy_or_add<false>(from, to);
  }

  template <class From, class To>
  static void add(const Strided<const From>& from, const Strided<To>& to) {
    copy_or_add<true>(from, to);
  }

  template <class T, class Counter>
  static void sequence(Index count, Counter start, Counter step, T* out) {
    if (rehearsing()) return;
    for (Index i = 0; i < count; ++i) out[i] = convert<T>(start + static_cast<Counter>(i) * step);
  }
};

// retape::compiled holds these instances. A file that needs another compiles it itself.
// NOLINTBEGIN(bugprone-macro-parentheses): T is a type
#define RETAPE_COPIES_OF(MARK, T) \
  MARK(read_run<T, Wide<T>>)      \
  MARK(copy_or_add<false, T, T>)  \
  MARK(copy_or_add<true, T, T>)
// NOLINTEND(bugprone-macro-parentheses)
#define RETAPE_CONVERSIONS_OF(MARK, T) \
  MARK(copy_or_add<false, T, float>)   \
  MARK(copy_or_add<true, T, float>)    \
  MARK(copy_or_add<false, float, T>)   \
  MARK(copy_or_add<true, float, T>)
#define RETAPE_COPY_KERNELS(MARK)                   \
  RETAPE_FOR_FLOATING_TYPES(RETAPE_COPIES_OF, MARK) \
  RETAPE_CONVERSIONS_OF(MARK, bf16)                 \
  RETAPE_CONVERSIONS_OF(MARK, fp16)                 \
  MARK(read_run<Index, Index>)                      \
  MARK(read_run<bool, bool>)                        \
  MARK(read_run<bool, float>)                       \
  MARK(read_run<bool, Index>)                       \
  MARK(copy_or_add<false, Index, Index>)            \
  MARK(copy_or_add<false, bool, bool>)              \
  MARK(copy_or_add<false, bool, Index>)             \
  MARK(copy_or_add<false, bool, float>)

#ifdef RETAPE_COMPILED
RETAPE_COPY_KERNELS(RETAPE_EXTERN)
#endif

}  // namespace retape::detail::cpu
