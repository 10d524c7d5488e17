#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <ostream>
#include <stdexcept>
#include <string>
#include <string_view>

#include <retape/retape.hpp>

#include "pins.hpp"

namespace api::core {

using namespace rt::literals;

static_assert(1_KiB == 1024 && 1_MiB == 1024_KiB && 1_GiB == 1024_MiB);
static_assert(std::same_as<decltype(1_MiB), std::size_t>);
static_assert(std::same_as<Index, std::int64_t>);
static_assert(rt::Cpu::name == "cpu" && rt::Cuda::name == "cuda");
static_assert(rt::DeviceTag<rt::Cpu> && rt::DeviceTag<rt::Cuda> && !rt::DeviceTag<int>);
static_assert(rt::Floating<float> && rt::Floating<double> && !rt::Floating<int>);
static_assert(rt::Floating<rt::bf16> && rt::Floating<rt::fp16>);
static_assert(rt::Element<bool> && rt::Element<std::uint8_t> && !rt::Element<std::string>);
static_assert(rt::Scalar<const double&> && !rt::Scalar<Tensor>);
static_assert(std::same_as<rt::Wide<rt::bf16>, float> && std::same_as<rt::Wide<double>, double>);
static_assert(rt::bf16(1.0F).bits == 0x3F80 && rt::bf16(1.0F) == 1.0F && sizeof(rt::bf16) == 2);
static_assert(rt::fp16(1.0F).bits == 0x3C00 && rt::fp16(1.0F) == 1.0F && sizeof(rt::fp16) == 2);
static_assert(std::default_initializable<rt::bf16> && std::default_initializable<rt::fp16>);
static_assert(std::derived_from<rt::Error, std::runtime_error>);

void errors(bool condition, const rt::Shape& shape) {
  rt::require(condition, "op", "shape ", shape, " and ", 2);
  throw rt::Error("message");
}

void shapes(const Indices& sizes, std::ostream& out) {
  static_assert(rt::Shape::max_rank == 8 && std::same_as<rt::Shape::value_type, Index>);
  rt::Shape shape{2, 3};
  are<rt::Shape>(rt::Shape(), rt::Shape(sizes), shape.slice(0, 1), shape.with(-1, 4));
  are<rt::Shape>(rt::Dims{0, -1}, rt::Strides{3, 1});
  are<int>(shape.rank(), shape.axis(-1, "op"));
  are<std::size_t>(shape.size());
  are<Index>(shape[0], shape.numel(), *shape.begin(), *(shape.end() - 1));
  are<bool>(shape.empty(), shape == rt::Shape{}, shape != rt::Shape{});
  shape[0] = 1;
  shape.push_back(4);
  shape.insert(0, 1);
  shape.erase(-1);

  constexpr rt::Size2d square = 3;
  constexpr rt::Size2d wide{2, 5};
  static_assert(square == rt::Size2d(3, 3) && wide.height == 2 && wide.width == 5);
  out << shape << wide;
}

void boxes(const std::vector<rt::Detection>& detections) {
  const rt::Box box{.left = 0, .top = 0, .right = 2, .bottom = 1};
  const rt::LabeledBox object{.box = box, .label = 1, .crowd = false, .area = 2.0};
  const rt::Detection detection{.box = box, .label = 1, .score = 0.5};
  are<double>(box.width(), box.height(), box.area(), rt::box_iou(box, box), detection.score);
  are<rt::Box>(box.overlap(box), box.clipped({1, 2}), box.resized({1, 2}, {2, 4}));
  are<std::optional<double>>(object.area);
  are<bool>(box == rt::Box{}, object == rt::LabeledBox{}, detection == rt::Detection{});
  are<std::vector<rt::Detection>>(rt::nms(detections, 0.5));
  static_assert(!rt::LabeledBox{}.crowd && !rt::LabeledBox{}.area);
  static_assert(!rt::LabeledBox{}.difficult);
}

void randomness() {
  rt::Generator generator(1, 2);
  are<bool>(rt::Generator() == rt::Generator(1));
  const rt::RandomDraw draw = generator.draw();
  generator.discard(3);
  are<std::uint64_t>(generator.seed(), generator.stream(), generator.draws(), draw.key, draw.call);
  rt::default_generator() = generator;
  rt::manual_seed(0);
}

void memory_and_threads() {
  const rt::MemoryStats stats = rt::memory_stats();
  are<rt::MemoryStats>(rt::memory_stats<rt::Cpu>());
  are<std::size_t>(stats.activation_bytes, stats.parameter_bytes, stats.gradient_bytes,
                   stats.optimizer_bytes, stats.peak_activation_bytes, stats.cached_bytes,
                   stats.system_allocations);
  rt::reset_peak_memory_stats();
  rt::reset_peak_memory_stats<rt::Cpu>();
  rt::empty_cache();
  rt::empty_cache<rt::Cpu>();
  are<int>(rt::get_num_threads());
  rt::set_num_threads(2);
}

}  // namespace api::core
