#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include <retape/mpi.hpp>

#include "pins.hpp"

namespace api::distributed {

namespace dist = rt::dist;
using dist::ReduceOp;

static_assert(std::derived_from<dist::GroupError, rt::Error>);
static_assert(std::same_as<dist::Seconds, std::chrono::duration<double>>);
static_assert(std::copyable<dist::World>);

/// A new pure virtual function would break a program's own communicator.
struct Own final : dist::Communicator {
  using Counts = std::span<const std::size_t>;

  int rank() const override;
  int size() const override;
  Ticket all_reduce(const Region& region, ReduceOp op) override;
  Ticket all_gather(const Region& region, Counts counts) override;
  Ticket reduce_scatter(const Region& region, Counts counts) override;
  Ticket broadcast(const Region& region, int root) override;
  bool test(Ticket ticket) override;
  void wait(Ticket ticket, std::string_view what) override;
  void set_timeout(dist::Seconds timeout) override;
  [[noreturn]] void abort(std::string_view message) override;
};

void worlds(void* data) {
  const dist::World world(std::make_unique<Own>());
  are<dist::World>(dist::local_world(), dist::mpi_world(),
                   dist::mpi_world({.timeout = std::chrono::minutes(1)}));
  static_assert(!dist::MpiOptions{}.timeout);
  are<bool>(dist::launched());
  are<int>(world.rank(), world.size());

  using Type = dist::Communicator::Type;
  are<Type>(Type::byte, Type::int64, Type::float32, Type::float64);
  const dist::Communicator::Region region{
      .data = data, .count = 1, .type = Type::float32, .device = rt::Cpu::name};
  constexpr dist::Communicator::Region d{};
  static_assert(d.data == nullptr && d.count == 0 && d.type == Type::byte && d.device == "cpu");
  dist::Communicator& communicator = world.communicator();
  are<std::uint64_t>(communicator.all_reduce(region, ReduceOp::sum));
  world.abort("cause");
}

void collectives(const dist::World& world, const Tensor& x, const Parameter& scale) {
  dist::barrier(world);
  are<std::vector<int>>(dist::all_gather(world, 1));
  are<std::vector<std::string>>(dist::all_gather(world, "text"));
  are<double>(dist::all_reduce(world, 1.0), dist::all_reduce(world, 1.0, ReduceOp::min));
  are<Tensor>(dist::all_gather(world, x), dist::all_reduce(world, x),
              dist::all_reduce(world, x, ReduceOp::max), dist::broadcast(world, x),
              dist::broadcast(world, x, 1));
  dist::fail_together(world, [] {});
  are<int>(dist::fail_together(world, [] { return 1; }));

  are<Tensor>(dist::contrastive_loss(world, x, x, scale),
              dist::contrastive_loss(world, x, x, scale, {.local_loss = true}));
  static_assert(!dist::ContrastiveLossOptions{}.local_loss);
}

void data_parallel(const dist::World& world, const rt::ParameterList& list, const Tensor& loss) {
  const dist::DataParallelOptions options{.static_graph = true,
                                          .bucket_bytes = 1024,
                                          .warn = [](const std::string& /*message*/) {},
                                          .shard = dist::Shard::gradients};
  const dist::DataParallel with_options(world, list, options);
  dist::DataParallel parallel(world, list);
  parallel.accumulate(loss);
  parallel.accumulate(loss, {.retain_graph = true});
  parallel.accumulate(loss, 2);
  parallel.accumulate(loss, 0.5, {.retain_graph = true});
  are<double>(parallel.backward(loss), parallel.backward(loss, {.retain_graph = true}),
              parallel.backward(loss, 2), parallel.backward(loss, 0.5, {.retain_graph = true}));
  parallel.discard_step();
  parallel.check_replicas();
  parallel.broadcast_parameters();
  parallel.broadcast_buffers();
  are<rt::Schedule>(parallel.schedule());
  are<rt::ParameterList>(parallel.unused_parameters());
  are<dist::World>(parallel.world());
}

void sampling(const dist::World& world) {
  dist::Sampler sampler(world, 100);
  are<dist::Sampler>(dist::Sampler(
      world, 100,
      {.batch_size = 4, .accum_steps = 2, .shuffle = false, .seed = 1, .drop_last = true}));
  constexpr dist::SamplerOptions d{};
  static_assert(d.batch_size == 1 && d.accum_steps == 1 && d.shuffle && d.seed == 0 &&
                !d.drop_last);

  const dist::DataPlace place = sampler.place(0);
  sampler.resume(5, {.epoch = 1, .offset = 2});
  const dist::StepSamples samples = sampler.step(5);
  are<bool>(place == dist::DataPlace{});
  are<std::vector<Indices>>(samples.batches);
  are<Index>(sampler.samples_per_step(), sampler.steps_per_epoch(), sampler.steps_for_epochs(2),
             samples.total, samples.epoch, place.epoch, place.offset);
}

}  // namespace api::distributed
