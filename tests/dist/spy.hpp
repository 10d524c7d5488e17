// A device whose addresses the host cannot read, and a communicator that knows the way to them.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include <retape/dist/mpi/communicator.hpp>
#include <retape/mpi.hpp>

namespace retape::testing {

struct Remote {
  static constexpr std::string_view name = "remote";
  static constexpr std::size_t capacity = 16_MiB;

  /// Its addresses fault on any access; the bytes lie `capacity` further on.
  static void* allocate(std::size_t bytes) {
    static auto* const arena = [] {
      void* start =
          mmap(nullptr, 2 * capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      require(start != MAP_FAILED && mprotect(start, capacity, PROT_NONE) == 0, name, "no memory");
      return static_cast<std::byte*>(start);
    }();
    static std::size_t used = 0;
    const std::size_t offset = std::exchange(used, used + (bytes + 255) / 256 * 256);
    return used <= capacity ? arena + offset : nullptr;
  }

  template <class T>
  static T* on_host(T* address) {
    return reinterpret_cast<T*>(const_cast<char*>(reinterpret_cast<const char*>(address)) +
                                capacity);
  }

  template <class T>
  static detail::Strided<T> on_host(const detail::Strided<T>& window) {
    return {on_host(window.data), window.layout};
  }
};

/// Passes everything to MPI, in pieces of `max_count`, and notes each sum of floats.
class SpyCommunicator final : public dist::Communicator {
 public:
  struct Sum {
    Region region;
    std::size_t events_before;  ///< in the current trace
  };

  explicit SpyCommunicator(std::size_t max_count) : mpi_(MPI_COMM_WORLD, max_count) {}

  std::vector<Sum> sums;

  int rank() const override { return mpi_.rank(); }
  int size() const override { return mpi_.size(); }

  Ticket all_reduce(const Region& region, dist::ReduceOp op) override {
    const Trace* trace = detail::current_trace;
    if (op == dist::ReduceOp::sum) sums.push_back({region, trace ? trace->events().size() : 0});
    return mpi_.all_reduce(on_host(region), op);
  }
  Ticket all_gather(const Region& region, std::span<const std::size_t> counts) override {
    return mpi_.all_gather(on_host(region), counts);
  }
  Ticket reduce_scatter(const Region& region, std::span<const std::size_t> counts) override {
    return mpi_.reduce_scatter(on_host(region), counts);
  }
  Ticket broadcast(const Region& region, int root) override {
    return mpi_.broadcast(on_host(region), root);
  }

  bool test(Ticket ticket) override { return mpi_.test(ticket); }
  void wait(Ticket ticket, std::string_view what) override { mpi_.wait(ticket, what); }
  void set_timeout(dist::Seconds timeout) override { mpi_.set_timeout(timeout); }
  [[noreturn]] void abort(std::string_view message) override { mpi_.abort(message); }

 private:
  static Region on_host(const Region& region) {
    if (region.device != Remote::name) return region;
    return {Remote::on_host(region.data), region.count, region.type};
  }

  detail::MpiCommunicator mpi_;
};

struct SpiedWorld {
  explicit SpiedWorld(std::size_t max_count = 1'000'000)
      : world((dist::mpi_world(), std::make_unique<SpyCommunicator>(max_count))) {}

  dist::World world;
  SpyCommunicator& spy = static_cast<SpyCommunicator&>(world.communicator());
};

}  // namespace retape::testing

/// No more than parameters, transfers and buckets need.
template <>
struct retape::detail::Backend<retape::testing::Remote> {
  using Remote = testing::Remote;
  using Host = Backend<Cpu>;

  static CachingAllocator& allocator() {
    static auto* const instance =
        new CachingAllocator({.allocate = &Remote::allocate, .free = [](void*) {}, .cache = true});
    return *instance;
  }

  static void upload(const void* host, void* device, std::size_t bytes) {
    Host::upload(host, Remote::on_host(device), bytes);
  }
  static void download(const void* device, void* host, std::size_t bytes) {
    Host::download(Remote::on_host(device), host, bytes);
  }
  static Download download_later(const void* device, std::size_t bytes) {
    return Host::download_later(Remote::on_host(device), bytes);
  }
  static Download digests(std::span<const ByteSpan> spans) {
    std::vector<ByteSpan> on_host;
    for (const auto& [data, count] : spans) on_host.push_back({Remote::on_host(data), count});
    return Host::digests(on_host);
  }
  static void undo_after_bad_index(const void* /*old*/, void* /*updated*/, std::size_t /*bytes*/) {}
  static Download share_checks(int /*rank*/, int /*ranks*/, const GatherOnDevice& /*gather*/) {
    return {};
  }
  static void fill(const auto& to, auto value) { Host::fill(Remote::on_host(to), value); }
  static void copy(const auto& from, const auto& to) {
    Host::copy(Remote::on_host(from), Remote::on_host(to));
  }
  static void add(const auto& from, const auto& to) {
    Host::add(Remote::on_host(from), Remote::on_host(to));
  }
  static bool has_nan(const auto* data, Index count) {
    return Host::has_nan(Remote::on_host(data), count);
  }

  template <class T>
  static void scale(std::span<const GradientSpan> gradients, double factor) {
    for (const auto& [data, count] : gradients) {
      const GradientSpan span{Remote::on_host(data), count};
      Host::scale<T>({&span, 1}, factor);
    }
  }
  static constexpr Index norm_piece = 1;
  static void add_up(const double* /*sums*/, Index /*count*/, double* /*total*/) {
    fail(Remote::name, "it has no norms");
  }
  template <class T>
  static void sum_squares(std::span<const GradientSpan> /*gradients*/, double* /*sums*/) {
    fail(Remote::name, "it has no norms");
  }
  template <class T>
  static void clip(std::span<const GradientSpan> /*gradients*/, const double* /*sum_of_squares*/,
                   double /*max_norm*/) {
    fail(Remote::name, "it has no norms");
  }
};
