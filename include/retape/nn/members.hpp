// A module is any struct with `void visit(auto& member)`, which calls `member("name", field)` for
// its parameters, buffers, submodules and settings. This is the walk over all of them.
#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <map>
#include <memory>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "retape/core/optional_members.hpp"
#include "retape/nn/aggregate_fields.hpp"
#include "retape/nn/coverage.hpp"
#include "retape/nn/linear.hpp"
#include "retape/tensor/buffer.hpp"
#include "retape/tensor/parameter_list.hpp"

namespace retape {

namespace detail {
struct IgnoreMembers {
  void operator()(std::string_view /*name*/, auto& /*member*/) const {}
};
}  // namespace detail

namespace nn {

/// A struct whose `visit(member)` calls `member("name", field)` for each of its fields.
template <class M>
concept Module = requires(M& module, detail::IgnoreMembers& member) { module.visit(member); };

/// A row of a module's optional `static constexpr renames` table: parameters whose path in the
/// module starts with `from` are named with `to` in its place. Where the table depends on a
/// setting, `renames()` is a member function that returns it.
struct Rename {
  std::string_view from;
  std::string_view to;
};

/// A module's optional `static constexpr layer_stack`, which gives its parameters their `depth()`
/// for layer-wise decay of the learning rate. The names are those that its `visit` gives.
struct LayerStack {
  std::string_view blocks;                 ///< the container of blocks
  std::array<std::string_view, 4> stem{};  ///< the members that come before the first block
};

/// Says in a `visit` that `field` is left out on purpose: it is not listed, loaded, saved, cloned
/// or switched by `train` and `eval`.
void skip([[maybe_unused]] auto& member, [[maybe_unused]] const auto& field) {
  if constexpr (requires { member.skip(field); }) member.skip(field);
}

}  // namespace nn

namespace detail {

/// Whether M has a member named `layer_stack` that is not a public field.
template <class M>
concept MayHaveUnusableStack = !requires { &MemberProbe<M>::layer_stack; } && !requires {
  requires std::is_member_object_pointer_v<decltype(&M::layer_stack)>;
};

template <class X>
concept IsParameter = std::same_as<X, Parameter<ElementOf<X>, DeviceOf<X>>>;

template <class X>
concept IsBuffer = std::same_as<X, Buffer<ElementOf<X>, DeviceOf<X>>>;

template <Floating T, DeviceTag Device>
nn::Linear<T, Device>& as_linear(nn::Linear<T, Device>& layer) {
  return layer;
}

/// An optional or a pointer.
template <class X>
concept Nullable = !std::is_array_v<X> && !std::is_function_v<X> && requires(X& x) {
  *x;
  static_cast<bool>(x);
};

template <class X>
concept Pair = std::same_as<X, std::pair<typename X::first_type, typename X::second_type>>;

/// Whether parameters, buffers or modules lie inside. Anything else is a setting.
template <class X>
constexpr bool holds_state() {
  if constexpr (nn::Module<X> || IsParameter<X> || IsBuffer<X>) {
    return true;
  } else if constexpr (Nullable<X>) {
    return holds_state<std::remove_cvref_t<decltype(*std::declval<X&>())>>();
  } else if constexpr (Pair<X>) {
    return holds_state<typename X::first_type>() || holds_state<typename X::second_type>();
  } else if constexpr (std::ranges::range<X>) {
    if constexpr (!std::same_as<std::ranges::range_value_t<X>, X>) {
      return holds_state<std::ranges::range_value_t<X>>();
    }
  }
  return false;
}

/// A key and what it names, as in a map.
template <class X>
concept NamedItem = Pair<X> && !holds_state<typename X::first_type>();

std::string child_path(const std::string& path, std::string_view name);

/// Calls `use` with the bytes of each parameter, buffer and dropout layer that `x` alone owns. It
/// follows no plain or shared pointer to what others own, and passes over constants.
template <class X, class Use>
void for_each_owned([[maybe_unused]] X& x, [[maybe_unused]] const Use& use) {
  if constexpr (std::is_const_v<X> || std::is_pointer_v<X>) {
    return;
  } else if constexpr (IsParameter<X> || IsBuffer<X>) {
    use(Extent::of(x));
  } else if constexpr (nn::Module<X>) {
    if constexpr (requires { x.live_member; }) use(Extent::of(x.live_member));
    auto member = [&](std::string_view /*name*/, auto& child) -> void {
      for_each_owned(child, use);
    };
    x.visit(member);
  } else if constexpr (holds_state<X>()) {
    if constexpr (requires { x.use_count(); }) {
      if (x && x.use_count() == 1) for_each_owned(*x, use);
    } else if constexpr (Nullable<X>) {
      if constexpr (requires { x.reset(); }) {
        if (x) for_each_owned(*x, use);
      }
    } else if constexpr (Pair<X>) {
      for_each_owned(x.first, use);
      for_each_owned(x.second, use);
    } else if constexpr (!std::ranges::view<X>) {
      for (auto& item : x) for_each_owned(item, use);
    }
  }
}

/// Tells a Coverage about memory that a module owns outside its own bytes.
struct OwnedBy {
  Coverage* coverage;
  const std::type_info* type;
  const std::string* path;

  void operator()(Extent bytes) const { coverage->add_owned(*type, *path, bytes); }
};

/// The parts of an nn::Linear that adapters need, without its element type.
struct LinearFields {
  std::size_t weight_position;  ///< in `Members::parameters`
  OwnedState* lora_a;
  OwnedState* lora_b;
};

/// The argument that a walk passes to a module's `visit`.
template <class Walk>
struct MemberVisitor {
  Walk* walk;
  const std::string* path;
  std::vector<Extent>* named;

  void operator()(std::string_view name, auto& child) const {
    named->push_back(Extent::of(child));
    walk->collect(child_path(*path, name), child);
  }

  template <class X>
  void skip(const X& field) const {
    named->push_back(Extent::of(field));
    walk->coverage.excuse(Extent::of(field));
    if constexpr (holds_state<X>()) walk->coverage.suspect_nothing();
  }
};

/// Everything that a walk has found in a module, in the order of `visit`.
struct Members {
  Members();
  Members(Members&&) noexcept = default;
  ~Members();

  std::vector<std::pair<std::string, std::shared_ptr<ParameterState>>> parameters;
  std::vector<Field> parameter_fields;  ///< where each of `parameters` lies
  std::vector<int> depths;              ///< the `AnyParameter::depth` of each of `parameters`
  NamedBuffers buffers;
  std::vector<NamedField> other_fields;
  std::vector<bool*> training_flags;
  std::vector<LinearFields> linears;
  Coverage coverage;

 protected:
  void add(const std::string& path, OwnedState& parameter);
  void add(const std::string& path, const StateOwner<BufferState>& buffer);

  /// Records a Linear whose parameters start at position `first`. A derived layer may visit its
  /// members in any order.
  void add_linear(std::size_t first, const OwnedState& weight, OwnedState& a, OwnedState& b);

  /// Sets the depths in the module at `path`, whose parameters start at position `first`.
  void add_stack(const std::string& path, const nn::LayerStack& stack, std::size_t first);

  /// A member named `layer_stack` that gives no LayerStack must be a submodule, or this throws.
  void refuse_unusable_stack(const std::string& path, std::size_t first) const;

  /// Applies the table of the module at `path` to its parameters and buffers, which start at these
  /// positions.
  void rename(const std::string& path, std::span<const nn::Rename> table, std::size_t first,
              std::size_t first_buffer);
};

/// Recurses through the types of a module's members.
template <class OnState>
struct MemberWalk : Members {
  explicit MemberWalk(OnState callback = {}) : on_state(std::move(callback)) {}

  OnState on_state;  ///< is called with each parameter and buffer, in its own type

  template <class X>
  void collect(const std::string& path, X& x) {
    if constexpr (IsParameter<X> || IsBuffer<X>) {
      add(path, Access::state(x));
      if (x.defined()) on_state(path, x);
    } else if constexpr (nn::Module<X>) {
      collect_module(path, x);
    } else if constexpr (TensorLike<X>) {
      require(Access::variable(x).edge.leaf() == nullptr, "visit", "'", path,
              "' is a Tensor that needs a gradient, and would never train; make it a Parameter");
      coverage.excuse(Extent::of(x));  // a const Buffer is a constant, like a Tensor
    } else if constexpr (!holds_state<X>()) {
      static_assert(
          std::copyable<X>,
          "retape: a visited member must be a parameter, a buffer, a module with `visit`, "
          "a container of those, or a copyable setting");
    } else if constexpr (Nullable<X>) {
      if (x) collect(path, *x);
    } else if constexpr (requires { typename X::hasher; }) {
      // By name, so that equal models list their parameters in one order.
      std::map<std::string, typename X::mapped_type*> sorted;
      for (auto& [key, item] : x) sorted.emplace(join(key), &item);
      for (const auto& [name, item] : sorted) collect(child_path(path, name), *item);
    } else if constexpr (std::ranges::range<X>) {
      for (int position = 0; auto& item : x) {
        if constexpr (NamedItem<std::ranges::range_value_t<X>>) {
          collect(child_path(path, join(item.first)), item.second);
        } else {
          collect(child_path(path, std::to_string(position++)), item);
        }
      }
    } else if constexpr (Pair<X>) {
      collect(child_path(path, "0"), x.first);
      collect(child_path(path, "1"), x.second);
    }
  }

 private:
  template <nn::Module M>
  void collect_module(const std::string& path, M& module) {
    std::vector<Extent> named;
    if constexpr (requires { training_flags.push_back(&module.training); }) {
      training_flags.push_back(&module.training);
      named.push_back(Extent::of(module.training));
    }
    if constexpr (requires { coverage.reach(module.live_member); }) {
      coverage.reach(module.live_member);
      named.push_back(Extent::of(module.live_member));
    }
    [[maybe_unused]] const std::size_t first = parameters.size();
    [[maybe_unused]] const std::size_t first_buffer = buffers.size();
    MemberVisitor<MemberWalk> member{this, &path, &named};
    (module).visit(member);  // nvcc warns of a line that starts with `module`
    with_known_fields(module, [&](const auto&... fields) {
      (note_field(typeid(M), path, Extent::of(module), fields, named), ...);
    });
    coverage.add_module(typeid(M), path, Extent::of(module), std::move(named));
    if constexpr (requires { as_linear(module); }) {
      auto& layer = as_linear(module);
      add_linear(first, Access::state(layer.weight), Access::state(layer.lora_a),
                 Access::state(layer.lora_b));
    }
    if constexpr (requires { add_stack(path, module.layer_stack, first); }) {
      add_stack(path, module.layer_stack, first);
    } else if constexpr (requires { add_stack(path, module.layer_stack(), first); }) {
      add_stack(path, module.layer_stack(), first);
    } else if constexpr (MayHaveUnusableStack<M>) {
      refuse_unusable_stack(path, first);
    }
    if constexpr (requires { rename(path, module.renames(), first, first_buffer); }) {
      rename(path, module.renames(), first, first_buffer);
    } else if constexpr (requires { M::renames; }) {
      rename(path, M::renames, first, first_buffer);
    }
  }

  /// What an unnamed field owns must be reached by some other name. A setting can hide nothing.
  template <class X>
  void note_field([[maybe_unused]] const std::type_info& type,
                  [[maybe_unused]] const std::string& path, [[maybe_unused]] Extent module,
                  [[maybe_unused]] const X& field, [[maybe_unused]] std::vector<Extent>& named) {
    if constexpr (holds_state<X>()) {
      const Extent bytes = Extent::of(field);
      if (!module.contains(bytes.begin) ||
          std::ranges::count(named, bytes.begin, &Extent::begin) > 0) {
        return;
      }
      // NOLINTNEXTLINE(*-const-cast): `visit` only reads here
      for_each_owned(const_cast<X&>(field), OwnedBy{&coverage, &type, &path});
    } else if constexpr (std::is_copy_constructible_v<X>) {
      named.push_back(Extent::of(field));
    }
  }
};

/// A module, a parameter, or a container of them. Compilers quote the line that fails.
template <class X>
concept Walkable = !std::is_const_v<X> &&  // pass the module as non-const
                   holds_state<X>();       // a module needs `void visit(auto& member)`

/// Unlike `nn::parameters`, this does not count as listing them: should a larger model's `visit`
/// forget this module, an update still reports it.
template <Walkable X>
Members members_of(X& module) {
  MemberWalk<IgnoreMembers> walk;
  walk.collect({}, module);
  walk.coverage.finish();
  return std::move(static_cast<Members&>(walk));
}

}  // namespace detail
}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/nn/members.ipp"
#endif
