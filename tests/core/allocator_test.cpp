#include <doctest/doctest.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <random>
#include <span>
#include <thread>
#include <vector>

#include <retape/retape.hpp>

namespace rt = retape;
using rt::detail::CachingAllocator;
using rt::detail::Storage;

namespace {

constexpr std::size_t mib = std::size_t{1} << 20U;

/// A system of any size: a block holds nothing but the number of bytes that it stands for.
struct PretendSystem {
  static inline std::size_t capacity = 0;
  static inline std::size_t lent = 0;

  explicit PretendSystem(std::size_t bytes) { capacity = bytes; }

  ~PretendSystem() {
    allocator.empty_cache();
    CHECK(lent == 0);
  }

  static void* allocate(std::size_t bytes) {
    if (lent + bytes > capacity) return nullptr;
    lent += bytes;
    return new std::size_t(bytes);
  }

  static void free(void* block) {
    const std::unique_ptr<std::size_t> bytes(static_cast<std::size_t*>(block));
    lent -= *bytes;
  }

  CachingAllocator allocator{{.allocate = allocate, .free = free}};
};

}  // namespace

TEST_CASE("a block is large enough, and wastes at most an eighth or 64 bytes") {
  PretendSystem system(1024 * mib);
  for (std::size_t bytes = 0; bytes < 512 * mib; bytes += 1 + bytes / 23) {
    const Storage storage(system.allocator, bytes);
    const std::size_t size = *static_cast<std::size_t*>(storage.data());
    REQUIRE(size >= bytes);
    REQUIRE(size - bytes <= std::max<std::size_t>(bytes / 8, 64));
  }
}

TEST_CASE("under a budget the cache gives way, but keeps the gradients' blocks") {
  PretendSystem system(1024 * mib);
  static_cast<void>(Storage(system.allocator, 500 * mib));
  const rt::MemoryBudget budget(64 * mib);
  static_cast<void>(Storage(system.allocator, 8 * mib, rt::detail::MemoryKind::gradient));
  for (std::size_t size = 9 * mib; size < 32 * mib; size += mib) {
    const Storage a(system.allocator, size), b(system.allocator, size);
    REQUIRE(PretendSystem::lent <= (8 + 64 + 16) * mib);
  }
  const std::size_t allocations = system.allocator.stats().system_allocations;
  const Storage gradient(system.allocator, 8 * mib, rt::detail::MemoryKind::gradient);
  CHECK(system.allocator.stats().system_allocations == allocations);
}

TEST_CASE("a freed block is reused, and one in use is not") {
  PretendSystem system(mib);
  const void* freed = Storage(system.allocator, 1000).data();
  CHECK(system.allocator.stats().cached_bytes == 1024);
  const Storage first(system.allocator, 1001);
  const Storage second(system.allocator, 1001);
  CHECK(first.data() == freed);
  CHECK(second.data() != freed);
  CHECK(system.allocator.stats().cached_bytes == 0);
  CHECK(system.allocator.stats().system_allocations == 2);
}

TEST_CASE("the cache stays bounded while shapes keep changing") {
  PretendSystem system(1'000'000 * mib);
  for (std::size_t size = mib; size <= 100 * mib; size += mib) {
    const Storage a(system.allocator, size), b(system.allocator, size);
    // What is in use, twice that in the cache, and 64 MiB.
    REQUIRE(PretendSystem::lent <= 3 * (2 * size * 9 / 8) + 64 * mib);
  }
}

TEST_CASE("batches of many sizes share their memory" * doctest::skip(!rt::detail::cache_blocks)) {
  rt::empty_cache();
  for (const std::size_t tokens : {700, 1000, 580, 830, 930, 640, 510, 760}) {
    std::list<rt::Scratch<char>> saved;
    for (int layer = 0; layer < 30; ++layer) {
      for (const std::size_t width : {768, 2304, 6144}) saved.emplace_back(tokens * width);
    }
  }
  CHECK(rt::memory_stats().cached_bytes < std::size_t{1000} * 30 * 9216 * 3 / 2);
  rt::empty_cache();
  CHECK(rt::memory_stats().cached_bytes == 0);
}

TEST_CASE("an arena's blocks never overlap, and merge when they are given back") {
  std::vector<char> memory(2000);
  rt::detail::Arena arena;
  arena.add(memory.data(), 1000);
  arena.add(memory.data() + 1100, 900);
  std::minstd_rand random;
  std::vector<std::span<char>> blocks;
  const auto give_back = [&](std::size_t k) {
    std::ranges::fill(blocks[k], 0);
    REQUIRE(arena.give_back(blocks[k].data()) == blocks[k].size());
    blocks.erase(blocks.begin() + static_cast<std::ptrdiff_t>(k));
  };
  for (int round = 0; round < 2000; ++round) {
    if (const std::size_t size = 1 + random() % 200; void* block = arena.take(size)) {
      blocks.emplace_back(static_cast<char*>(block), size);
      REQUIRE(std::ranges::count(blocks.back(), 1) == 0);
      std::ranges::fill(blocks.back(), 1);
    } else {
      give_back(random() % blocks.size());
    }
  }
  while (!blocks.empty()) give_back(0);
  CHECK(arena.give_back(memory.data() + 1000) == 0);
  CHECK(arena.take(1001) == nullptr);
  CHECK(arena.release(100).second == 100);
  CHECK(arena.release(2000).second == 800);
  CHECK(arena.release(2000).second == 1000);
  CHECK(arena.free_bytes() == 0);
}

TEST_CASE("out of memory throws, once the cache has been given back") {
  PretendSystem system(10 * mib);
  static_cast<void>(Storage(system.allocator, 8 * mib));
  const Storage held(system.allocator, 4 * mib);
  CHECK(PretendSystem::lent == 4 * mib);
  CHECK_THROWS_WITH_AS(Storage(system.allocator, 8 * mib),
                       "allocate: out of memory: 8.0 MiB more is needed, with 4.0 MiB in use, of "
                       "which 4.0 MiB is activations; a MemoryBudget is unlikely to free that "
                       "much, so use a smaller batch or model",
                       rt::Error);
  CHECK(system.allocator.stats().activation_bytes == 4 * mib);
  CHECK(Storage(system.allocator, 6 * mib).data() != nullptr);
}

TEST_CASE("out of memory among many activations suggests a budget") {
  PretendSystem system(9 * mib);
  const Storage held(system.allocator, 8 * mib);
  const rt::detail::AllocatingFor op("linear");
  CHECK_THROWS_WITH_AS(Storage(system.allocator, 2 * mib),
                       "linear: out of memory: 2.0 MiB more is needed, with 8.0 MiB in use, of "
                       "which 8.0 MiB is activations; try a MemoryBudget of 4.0 MiB (in a trainer, "
                       "--memory-budget)",
                       rt::Error);
}

TEST_CASE("threads may share an allocator") {
  PretendSystem system(mib);
  std::vector<std::thread> threads;
  for (int k = 0; k < 3; ++k) {
    threads.emplace_back([&] {
      for (std::size_t bytes = 0; bytes < 5000; ++bytes) Storage(system.allocator, bytes % 300);
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(system.allocator.stats().activation_bytes == 0);
  CHECK(system.allocator.stats().cached_bytes == PretendSystem::lent);
}

TEST_CASE("tensors are aligned to 64 bytes") {
  for (const rt::Index count : {0, 1, 17, 100'003}) {
    CHECK(reinterpret_cast<std::uintptr_t>(rt::zeros<float>({count}).data()) % 64 == 0);
  }
}

TEST_CASE("bytes are counted by kind, and the peak lasts until it is reset") {
  using Counts = std::vector<std::size_t>;
  const auto counts = [start = rt::memory_stats()] {
    const rt::MemoryStats now = rt::memory_stats();
    return Counts{
        now.activation_bytes - start.activation_bytes, now.parameter_bytes - start.parameter_bytes,
        now.gradient_bytes - start.gradient_bytes, now.optimizer_bytes - start.optimizer_bytes};
  };
  rt::reset_peak_memory_stats();
  {
    const auto x = rt::ones<float>({100});
    const rt::Parameter<float> weight(x);
    const rt::Buffer<float> buffer(x);
    rt::optim::AdamW optimizer({weight});
    CHECK(counts() == Counts{400, 800, 0, 0});
    rt::sum(weight * x).backward();
    CHECK(counts() == Counts{400, 800, 400, 0});
    optimizer.step();
    optimizer.zero_grad();
    CHECK(counts() == Counts{400, 800, 0, 800});
  }
  CHECK(counts() == Counts{0, 0, 0, 0});
  CHECK(rt::memory_stats().peak_activation_bytes >= rt::memory_stats().activation_bytes + 800);
  rt::reset_peak_memory_stats();
  CHECK(rt::memory_stats().peak_activation_bytes == rt::memory_stats().activation_bytes);
}

TEST_CASE("a steady training step asks the system for nothing" *
          doctest::skip(!rt::detail::cache_blocks)) {
  for (const bool checkpointing : {false, true}) {
    rt::models::VitConfig config = rt::models::vit_preset("vit-mnist");
    config.hidden_dropout_prob = 0.1;
    config.gradient_checkpointing = checkpointing;
    rt::models::VitForImageClassification<float> model(config);
    rt::optim::AdamW optimizer(rt::nn::parameters(model));
    const auto allocations_in_step = [&] {
      const std::size_t before = rt::memory_stats().system_allocations;
      const auto images = rt::randn<float>({4, 1, 28, 28});
      rt::cross_entropy(model(images), rt::arange(4)).backward();
      optimizer.step();
      optimizer.zero_grad();
      return rt::memory_stats().system_allocations - before;
    };
    rt::empty_cache();
    CHECK(allocations_in_step() > 0);
    allocations_in_step();  // the first in which the moments are there from the start
    CHECK(allocations_in_step() == 0);
    CHECK(allocations_in_step() == 0);
  }
}
