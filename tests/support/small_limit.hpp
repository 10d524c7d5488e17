// A MemoryLimit for small models: on tensors alone, and with blocks of any size able to move.
#pragma once

#include <cstddef>
#include <cstring>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <retape/budget.hpp>
#include <retape/core/pager.hpp>

namespace retape::testing {

/// Copies only when somebody waits, so that a missing wait always shows.
class LateTier final : public detail::Tier {
 public:
  /// With `operations` near 0, offloading is cheaper than any recomputation.
  explicit LateTier(bool is_disk = true, double operations = 150)
      : is_disk_(is_disk), operations_(operations) {}

  std::shared_ptr<detail::WritablePlace> place_for(std::size_t bytes) override {
    return std::make_shared<Bytes>(bytes);
  }
  std::string name() const override { return "a test's tier"; }
  bool wears_out() const override { return is_disk_; }
  double operations_per_byte() const override { return operations_; }

 private:
  struct LateCopy final : detail::Transfer {
    LateCopy(void* target, const void* source, std::size_t size)
        : to(target), from(source), bytes(size) {}
    void wait() override { std::memcpy(to, from, bytes); }
    bool has_ended() const override { return false; }

    void* to;
    const void* from;
    std::size_t bytes;
  };

  struct Bytes final : detail::WritablePlace {
    explicit Bytes(std::size_t size) : copy(size) {}
    std::unique_ptr<detail::Transfer> load(void* block) override {
      return std::make_unique<LateCopy>(block, copy.data(), copy.size());
    }
    std::unique_ptr<detail::Transfer> store(const void* block) override {
      return std::make_unique<LateCopy>(copy.data(), block, copy.size());
    }

    std::vector<char> copy;
  };

  bool is_disk_;
  double operations_;
};

template <DeviceTag Device = Cpu>
class SmallLimit : public MemoryLimit {
 public:
  explicit SmallLimit(std::size_t bytes,
                      std::shared_ptr<detail::Tier> tier = std::make_shared<LateTier>())
      : MemoryLimit(bytes, detail::Backend<Device>::allocator(), std::move(tier)) {}

  /// The most that all blocks together have taken.
  std::size_t peak() const { return pager_->traffic().peak; }

 private:
  const detail::Pager* pager_ = detail::Pager::active;
  detail::ScopedValue<std::size_t> any_size_{detail::Pager::least_bytes, 1};
};

/// The limit that a refusal names, in bytes.
inline std::size_t limit_named_in(const std::string& message) {
  const std::size_t start = message.find(", and ");
  require(start != std::string::npos && message.find("MemoryLimit: ") != std::string::npos,
          "not a refusal", message);
  std::size_t digits = 0;
  const std::size_t number = std::stoull(message.substr(start + 6), &digits);
  return message.compare(start + 6 + digits, 3, "MiB") == 0 ? number * 1_MiB : number;
}

/// The limit that the refusal of `run` names. It is 0 if `run` is not refused.
inline std::size_t limit_named_by(const std::function<void()>& run) try {
  run();
  return 0;
} catch (const Error& error) {
  return limit_named_in(error.what());
}

}  // namespace retape::testing
