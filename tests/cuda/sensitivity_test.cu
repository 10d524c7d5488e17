// Each case depends on one line that mutants.cmake breaks. They call the backend directly, so that
// they are quick to compile a second time.
#include <doctest/doctest.h>

#include <cmath>
#include <string>
#include <vector>

#include <retape/cuda/normalization.hpp>
#include <retape/cuda/products.hpp>
#include <retape/cuda/transfers.hpp>

namespace sensitivity_tests {
namespace {

namespace gpu = retape::detail::gpu;
using retape::detail::Layout;
using Floats = std::vector<float>;

class OnGpu : public gpu::Scratch<float> {
 public:
  explicit OnGpu(const Floats& values) : Scratch(std::ssize(values)), size_(values.size()) {
    gpu::Transfers::upload(values.data(), data(), size_ * sizeof(float));
  }

  Floats read() const {
    Floats values(size_);
    gpu::Transfers::download(data(), values.data(), size_ * sizeof(float));
    return values;
  }

 private:
  std::size_t size_;
};

TEST_CASE("a row of several warps is normalised as a whole") {
  Floats row(2048, 1);
  std::fill_n(row.begin(), 1024, 5.0F);
  const OnGpu x(row);
  const OnGpu y(row);
  const OnGpu statistics(Floats(2));
  gpu::Normalization::normalize<float>({{1, 2048}, true, 0, x.data(), nullptr}, {}, nullptr,
                                       y.data(), statistics.data());
  Floats expected(2048, -1);
  std::fill_n(expected.begin(), 1024, 1.0F);
  CHECK((y.read() == expected));
}

TEST_CASE("a product of rows with gaps passes over the gaps") {
  const OnGpu a({1, 2, 100, 3, 4, 100});
  const OnGpu b({5, 6, 7, 8});
  const OnGpu out(Floats(4));
  gpu::Products::matmul<float, float>({a.data(), Layout::contiguous({2, 3}).sliced(1, 0, 2)},
                                      {b.data(), Layout::contiguous({2, 2})}, nullptr, false,
                                      out.data());
  CHECK((out.read() == Floats{19, 22, 43, 50}));
}

TEST_CASE("a column's sum in one launch is whole, every time") {
  const OnGpu x(Floats(3000, 1));
  for (int time = 0; time < 2; ++time) {
    const OnGpu sums(Floats(3));
    gpu::Reductions::fold<retape::detail::Fold::sum>({1, 1000, 3}, x.data(), sums.data());
    CHECK((sums.read() == Floats(3, 1000)));
  }
}

TEST_CASE("a late download has arrived before it is read") {
  const OnGpu x({1, 2});
  Floats values(2);
  gpu::Transfers::download_later(x.data(), 2 * sizeof(float))(values.data());
  CHECK((values == Floats{1, 2}));
}

TEST_CASE("a pinned block is not filled again before the GPU has read it") {
  const OnGpu first({1, 2});
  const OnGpu second({3, 4});
  CHECK((first.read() == Floats{1, 2}));
}

TEST_CASE("a bad index on another rank becomes this rank's error") {
  const auto gather = [](void* all, std::size_t bytes_each) {
    const retape::detail::kernels::IndexFault theirs{5, 77};
    gpu::Transfers::upload(&theirs, static_cast<char*>(all) + bytes_each, sizeof theirs);
  };
  std::string message;
  try {
    gpu::Transfers::share_checks(0, 2, gather)(nullptr);
  } catch (const retape::detail::OtherRankError& error) {
    message = error.what();
  }
  CHECK(message == "cuda: index 77 of an op on rank 1 is out of range");
}

TEST_CASE("a large upload has landed before it is used") {
  const Floats values(50'000, 7);
  CHECK((OnGpu(values).read() == values));
}

}  // namespace
}  // namespace sensitivity_tests
