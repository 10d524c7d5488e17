// The tier below a GPU's memory: pinned memory on the host, with a stream for each direction.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <memory>
#include <string>
#include <utility>

#include "retape/core/tier.hpp"
#include "retape/cuda/block_pool.hpp"
#include "retape/cuda/stream.hpp"

namespace retape::detail::gpu {

class HostTier final : public Tier {
 public:
  struct Streams {
    Stream to_host;
    Stream to_device;
  };

  std::shared_ptr<WritablePlace> place_for(std::size_t bytes) override {
    static BlockPool& pool = BlockPool::make_pinned();
    return std::make_shared<HostBlock>(streams_, pool.take(bytes), bytes);
  }

  std::string name() const override { return "pinned host memory"; }
  bool wears_out() const override { return false; }
  /// These are 100 TFLOP/s, and the 25 GB/s of PCIe 4.
  double operations_per_byte() const override { return 4000; }

  const Streams& streams() const { return *streams_; }

 private:
  /// A copy follows all work that was queued before it, and `wait` makes later work follow the
  /// copy. So the host never waits, and both blocks can be reused in the order of `cuda::stream()`.
  class Copy final : public Transfer {
   public:
    Copy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
      const Event ready;
      ready.record(cuda::stream());
      ready.block(stream);
      copy_async(to, from, bytes, kind, stream);
      copied_.record(stream);
    }

    void wait() override { copied_.block(cuda::stream()); }
    bool has_ended() const override { return copied_.reached(); }

   private:
    Event copied_;
  };

  class HostBlock final : public WritablePlace {
   public:
    HostBlock(std::shared_ptr<const Streams> streams, std::shared_ptr<void> host, std::size_t bytes)
        : streams_(std::move(streams)), host_(std::move(host)), bytes_(bytes) {}

    std::unique_ptr<Transfer> load(void* block) override {
      return std::make_unique<Copy>(block, host_.get(), bytes_, cudaMemcpyHostToDevice,
                                    streams_->to_device);
    }

    std::unique_ptr<Transfer> store(const void* block) override {
      return std::make_unique<Copy>(host_.get(), block, bytes_, cudaMemcpyDeviceToHost,
                                    streams_->to_host);
    }

   private:
    std::shared_ptr<const Streams> streams_;
    std::shared_ptr<void> host_;
    std::size_t bytes_;
  };

  std::shared_ptr<const Streams> streams_ = std::make_shared<const Streams>();
};

struct Offloading {
  static std::shared_ptr<Tier> make_tier(const std::string& spill_dir) {
    require(spill_dir.empty(), "MemoryLimit",
            "a GPU offloads to the host's memory, and takes no spill folder");
    runtime();  // selects the device in this thread
    return std::make_shared<HostTier>();
  }
};

}  // namespace retape::detail::gpu
