#pragma once

#include <cstddef>
#include <cstdlib>
#include <iostream>
#include <memory>
#include <span>
#include <string_view>

#include "retape/dist/local.hpp"

namespace retape::detail {

/// With one rank, every collective has its result in place already.
class LocalCommunicator final : public dist::Communicator {
 public:
  int rank() const override { return 0; }
  int size() const override { return 1; }

  Ticket all_reduce(const Region& /*region*/, dist::ReduceOp /*op*/) override { return 0; }
  Ticket all_gather(const Region& /*region*/, std::span<const std::size_t> /*counts*/) override {
    return 0;
  }
  Ticket reduce_scatter(const Region& /*region*/,
                        std::span<const std::size_t> /*counts*/) override {
    return 0;
  }
  Ticket broadcast(const Region& /*region*/, int /*root*/) override { return 0; }

  bool test(Ticket /*ticket*/) override { return true; }
  void wait(Ticket /*ticket*/, std::string_view /*what*/) override {}
  void set_timeout(dist::Seconds /*timeout*/) override {}

  [[noreturn]] void abort(std::string_view message) override {
    std::cout.flush();
    std::cerr << message << '\n';
    std::_Exit(EXIT_FAILURE);
  }
};

}  // namespace retape::detail

namespace retape::dist {

RETAPE_INLINE World local_world() { return World(std::make_unique<detail::LocalCommunicator>()); }

}  // namespace retape::dist
