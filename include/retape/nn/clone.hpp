// Deep copies of modules.
#pragma once

#include <concepts>
#include <map>
#include <memory>
#include <string>
#include <typeindex>
#include <unordered_map>
#include <vector>

#include "retape/core/random.hpp"
#include "retape/nn/members.hpp"

namespace retape {

namespace detail {

/// Makes one module's visited members deep copies of another's.
class Cloner {
 public:
  template <class X>
  void copy(X& from, X& to) {
    if constexpr (IsParameter<X> || IsBuffer<X>) {
      Access::state(to) = copy_of(Access::state(from).get());
    } else if constexpr (nn::Module<X>) {
      copy_module(from, to);
    } else if constexpr (!holds_state<X>()) {
      to = from;
    } else if constexpr (Nullable<X>) {
      copy_pointee(from, to);
    } else if constexpr (Pair<X>) {
      copy(from.first, to.first);
      copy(from.second, to.second);
    } else if constexpr (requires { typename X::mapped_type; }) {
      copy_by_key(from, to);
    } else {
      copy_items(from, to);
    }
  }

 private:
  static constexpr std::string_view mismatch =
      "the new module has other members than the original; pass its constructor's arguments";

  std::shared_ptr<ParameterState> copy_of(const std::shared_ptr<ParameterState>& original) {
    if (!original) return nullptr;
    std::shared_ptr<ParameterState>& copy = copies_[original.get()];
    if (!copy) {
      copy =
          std::make_shared<ParameterState>(original->type(), original->shape, *original->kernels);
      copy->set_trainable(original->trainable);
      // A copy of a trainable parameter may be frozen for good, as a reference model is.
      copy->keeps_master = original->keeps_master && !original->trainable;
      copy->adapter_scale = original->adapter_scale;
      copy->copy_weights(*original);
      if (original->loaded_lazily) read_master_before_training(copy);
    }
    return copy;
  }

  static std::shared_ptr<BufferState> copy_of(const std::shared_ptr<BufferState>& original) {
    if (!original) return nullptr;
    auto copy = std::make_shared<BufferState>(original->value());
    if (const Array& master = original->master; master.defined()) {
      copy->master = master.copied(*master.type, MemoryKind::parameter);
    }
    return copy;
  }

  template <nn::Module M>
  void copy_module(M& from, M& to) {
    if constexpr (requires { to.training = true; }) to.training = from.training;
    struct Member {
      std::string name;
      const std::type_info* type;
      void* address;
    };
    std::vector<Member> sources;
    auto note = [&](std::string_view name, auto& member) {
      sources.push_back({std::string(name), &typeid(member), static_cast<void*>(&member)});
    };
    from.visit(note);

    std::size_t next = 0;
    auto fill = [&]<class X>(std::string_view name, X& member) {
      require(next < sources.size() && sources[next].name == name &&
                  *sources[next].type == typeid(member),
              "clone", mismatch);
      copy(*static_cast<X*>(sources[next++].address), member);
    };
    to.visit(fill);
    require(next == sources.size(), "clone", mismatch);
  }

  template <class Holder>
  void copy_pointee(Holder& from, Holder& to) {
    if (!from) return static_cast<void>(to = Holder());
    require(to || make_blank(to), "clone", mismatch);
    require(&*from != &*to, "clone", "the copy points at a submodule of the original");
    if constexpr (requires { typename Holder::weak_type; }) {
      const auto [earlier, is_first] = shared_.try_emplace({from.get(), typeid(*from)}, to);
      to = std::static_pointer_cast<typename Holder::element_type>(earlier->second);
      if (!is_first) return;
    }
    copy(*from, *to);
  }

  template <class Map>
  void copy_by_key(Map& from, Map& to) {
    erase_if(to, [&](const auto& item) { return !from.contains(item.first); });
    for (auto& [key, item] : from) {
      if constexpr (std::default_initializable<typename Map::mapped_type>) to.try_emplace(key);
      require(to.contains(key), "clone", mismatch);
      copy(item, to.at(key));
    }
  }

  template <class Range>
  void copy_items(Range& from, Range& to) {
    if constexpr (std::default_initializable<std::ranges::range_value_t<Range>> &&
                  requires { to.resize(0); }) {
      to.resize(std::ranges::size(from));
    }
    require(std::ranges::distance(from) == std::ranges::distance(to), "clone", mismatch);
    for (auto target = std::ranges::begin(to); auto& item : from) copy(item, *target++);
  }

  template <class Holder>
  static bool make_blank([[maybe_unused]] Holder& holder) {
    using Item = std::remove_cvref_t<decltype(*holder)>;
    if constexpr (std::default_initializable<Item> && !std::is_pointer_v<Holder>) {
      if constexpr (requires { holder.emplace(); }) {
        holder.emplace();
      } else {
        holder = std::make_unique<Item>();
      }
      return true;
    }
    return false;
  }

  std::unordered_map<const ParameterState*, std::shared_ptr<ParameterState>> copies_;
  /// The copies of what shared pointers hold. A module may lie at its first member's address.
  std::map<std::pair<const void*, std::type_index>, std::shared_ptr<void>> shared_;
};

}  // namespace detail

namespace nn {

/// A deep copy that keeps ties, frozen parameters and modes, but no gradients. It constructs
/// `M(arguments...)` without disturbing the generator, then copies everything that `visit` names;
/// a setting that `visit` leaves out keeps what the constructor gave it.
template <Module M, class... Arguments>
  requires std::constructible_from<M, const Arguments&...>
M clone(const M& module, const Arguments&... arguments) {
  const detail::ScopedValue undisturbed(default_generator(), default_generator());
  M copy = M(arguments...);
  // `visit` is not const, but only reads here.
  detail::Cloner().copy(const_cast<M&>(module), copy);  // NOLINT(*-const-cast)
  // The walk throws if `visit` has left out something that had to be copied.
  detail::members_of(copy);
  return copy;
}

}  // namespace nn
}  // namespace retape
