// What every part of a run needs: its options, its hooks, its ranks and a place to print.
#pragma once

#include <iostream>
#include <string>
#include <string_view>

#include "retape/train/hooks.hpp"
#include "retape/train/options.hpp"

namespace retape::detail::training {

class Context {
 public:
  Context(const train::Options& run_options, const train::Hooks& run_hooks,
          const dist::World& ranks)
      : options(run_options), hooks(run_hooks), world(ranks) {}

  bool is_first_rank() const { return world.rank() == 0; }

  /// Standard output on rank 0. What other ranks and quiet runs write here is discarded.
  std::ostream& out() const { return is_first_rank() && !options.quiet ? std::cout : nowhere_; }

  /// How a message names the option that has this flag.
  std::string name(std::string_view flag) const { return option_name(options, flag); }

  const train::Options& options;
  const train::Hooks& hooks;
  dist::World world;

 private:
  mutable std::ostream nowhere_{nullptr};
};

}  // namespace retape::detail::training
