#pragma once

#include <cstddef>
#include <exception>
#include <span>
#include <string_view>

#include <retape/autograd/diagnostics/trace.hpp>
#include <retape/dist/communicator.hpp>

namespace bench {

/// Shows the launches and polls of buckets in the current Trace. MPI copies and adds inside these
/// calls, on the core that would otherwise run backward.
class TracedCommunicator final : public retape::dist::Communicator {
 public:
  static constexpr std::string_view event = "launch or poll";

  explicit TracedCommunicator(Communicator& inner) : inner_(&inner) {}

  Ticket all_reduce(const Region& region, retape::dist::ReduceOp op) override {
    const retape::TraceSpan span(event);
    return inner_->all_reduce(region, op);
  }
  bool test(Ticket ticket) override {
    const retape::TraceSpan span(event);
    return inner_->test(ticket);
  }

  int rank() const override { return inner_->rank(); }
  int size() const override { return inner_->size(); }
  Ticket all_gather(const Region& region, std::span<const std::size_t> counts) override {
    return inner_->all_gather(region, counts);
  }
  Ticket reduce_scatter(const Region& region, std::span<const std::size_t> counts) override {
    return inner_->reduce_scatter(region, counts);
  }
  Ticket broadcast(const Region& region, int root) override {
    return inner_->broadcast(region, root);
  }
  void wait(Ticket ticket, std::string_view what) override { inner_->wait(ticket, what); }
  void set_timeout(retape::dist::Seconds timeout) override { inner_->set_timeout(timeout); }
  [[noreturn]] void abort(std::string_view message) override {
    inner_->abort(message);
    std::terminate();  // a virtual function's [[noreturn]] does not reach its callers
  }

 private:
  Communicator* inner_;
};

}  // namespace bench
