// The real cuDNN, without a GPU. Given a description of a device, and the toolkit's stub in place
// of the driver, it chooses engines and compiles their kernels; it can only not load them.
#include <dlfcn.h>
#include <doctest/doctest.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "retape/cuda/cudnn/graphs.hpp"
#include "retape/cuda/cudnn/plans.hpp"
#include "retape/cudnn.hpp"

using namespace retape;
using namespace retape::detail::gpu;
using namespace retape::detail::gpu::cudnn;
using retape::detail::ConvGeometry;
using retape::detail::ConvPass;

namespace {

using Numbers = std::vector<std::int64_t>;

/// Once the stub is loaded, cuDNN's own search for the driver ends there, whatever the machine has.
bool has_stub() {
  static const bool loaded = dlopen(RETAPE_DRIVER_STUB, RTLD_NOW) != nullptr;
  return loaded;
}

/// An A100 or an H100.
std::shared_ptr<fe::DeviceProperties> described_device(int sm) {
  const std::string json = detail::join(
      R"({"deviceVer": )", 10 * sm, R"(, "multiProcessorCount": )", sm == 90 ? 132 : 108,
      R"(, "maxSharedMemoryPerBlockOptin": )", sm == 90 ? 232448 : 166912,
      R"(, "maxSharedMemoryPerBlock": 49152, "reservedSharedMemoryPerBlock": 1024,
      "maxGridSize": [2147483647, 65535, 65535], "maxBlockSize": [1024, 1024, 64], "warpSize": 32,
      "regsPerBlock": 65536, "maxRegistersPerSM": 65536, "maxCtasPerSM": 32,
      "maxThreadsPerBlock": 1024, "maxThreadsPerSM": 2048, "pciDeviceId": 0, "cudaDeviceId": 0,
      "isTccDriver": 0, "supportCoopLaunch": 1, "smClockRateKHz": 1410000,
      "memClockRateKHz": 1593000, "l2CacheSize": 41943040, "totalGlobalMem": 85029158912,
      "driverVer": 13000, "deviceName": "described"})");
  auto device = std::make_shared<fe::DeviceProperties>();
  REQUIRE(device->deserialize({json.c_str(), json.c_str() + json.size() + 1}).is_good());
  return device;
}

std::unique_ptr<Graph> deviceless(Pass pass, const FusedProblem& problem, int sm) {
  auto graph = graph_of(pass, problem, sm);
  graph->set_device_properties(described_device(sm));
  return graph;
}

/// Q, K and V as slices of one [batch, length, 3, 12, 64].
FusedProblem packed(Index batch, Index length) {
  const FusedProblem::Steps steps{length * 2304, 2304, 64};
  return {.brain_float = true,
          .batch = batch,
          .heads = 12,
          .key_heads = 12,
          .queries = length,
          .keys = length,
          .width = 64,
          .value_width = 64,
          .query_steps = steps,
          .key_steps = steps,
          .value_steps = steps,
          .scale = 0.125F,
          .causal = false};
}

/// No two extents agree. Q has its heads first in memory, and V has gaps between its rows.
FusedProblem cross(Index queries = 50, Index keys = 77) {
  FusedProblem p = packed(2, queries);
  p.heads = p.key_heads = 3;
  p.keys = keys;
  p.width = 40;
  p.value_width = 24;
  p.query_steps = {3 * queries * 40, 40, queries * 40};
  p.key_steps = {keys * 120, 120, 40};
  p.value_steps = {keys * 80, 80, 24};
  return p;
}

FusedProblem with(bool FusedProblem::* flag, FusedProblem problem) {
  problem.*flag = true;
  return problem;
}

/// A piece of a packed batch, whose Q, K and V are arrays of their own.
FusedProblem ragged(Index batch, Index queries, Index keys, Index width, float dropout_scale) {
  FusedProblem p = packed(batch, queries);
  p.keys = keys;
  p.width = p.value_width = width;
  p.query_steps = {queries * 12 * width, 12 * width, width};
  p.key_steps = p.value_steps = {keys * 12 * width, 12 * width, width};
  p.ragged = true;
  p.dropout_scale = dropout_scale;
  return p;
}

/// Keys and values with a third of the heads, which lie as far apart as before.
FusedProblem grouped(FusedProblem p) {
  p.key_heads = p.heads / 3;
  return p;
}

/// Loading the compiled code is the first thing that needs the driver.
void check_compiles(Graph& graph, const std::vector<fe::NumericalNote_t>& barred = {}) {
  REQUIRE(find_engines(graph, nullptr));
  graph.deselect_numeric_notes(barred);
  std::string errors;
  for (std::int64_t engine = 0; engine < graph.get_execution_plan_count(); ++engine) {
    const fe::error_t result = attempt([&] { return graph.build_plan_at_index(engine); });
    if (result.is_good() || result.err_msg.find("CUDA_DRIVER") != std::string::npos) return;
    errors += result.err_msg + '\n';
  }
  FAIL_CHECK(errors);
}

void for_each_case(void (*test)(Pass, const FusedProblem&, int sm)) {
  for (FusedProblem p : {packed(64, 197), cross(), cross(130, 2),
                         grouped(ragged(32, 384, 384, 64, 0)), ragged(1, 128, 256, 32, 1.25F)}) {
    for (const int sm : {80, 90}) {
      for (const bool brain_float : {true, false}) {
        for (const bool causal : {false, true}) {
          for (const Pass pass : {Pass::forward, Pass::backward}) {
            p.brain_float = brain_float;
            p.causal = causal;
            INFO(detail::join(pass == Pass::forward ? "forward" : "backward", ", sm_", sm,
                              ", queries ", p.queries, ", bf16 ", brain_float, ", causal ",
                              causal));
            test(pass, p, sm);
          }
        }
      }
    }
  }
}

void check_tensor(const Graph& graph, std::int64_t id, fe::DataType_t type, const Numbers& dims,
                  const Numbers& strides) {
  CAPTURE(id);
  fe::graph::Tensor_attributes tensor;
  REQUIRE(graph.query_tensor_attributes_of_uid(id, tensor).is_good());
  CHECK(!tensor.get_is_virtual());
  CHECK(tensor.get_data_type() == type);
  CHECK(tensor.get_dim() == dims);
  CHECK(tensor.get_stride() == strides);
}

}  // namespace

TEST_CASE("cuDNN's graphs are valid, and have the layouts that FusedProblem promises") {
  for_each_case([](Pass pass, const FusedProblem& p, int sm) {
    const auto graph = graph_of(pass, p, sm);
    const fe::error_t result = graph->validate();
    REQUIRE_MESSAGE(result.is_good(), result.err_msg);

    const auto type = p.brain_float ? fe::DataType_t::BFLOAT16 : fe::DataType_t::HALF;
    const auto check_dense = [&](std::int64_t id, Index length, Index width) {
      const Index heads = id == uid::key_grad || id == uid::value_grad ? p.key_heads : p.heads;
      check_tensor(*graph, id, type, {p.batch, heads, length, width},
                   {length * heads * width, width, heads * width, 1});
    };
    check_dense(uid::output, p.queries, p.value_width);
    check_tensor(*graph, uid::log_sums, fe::DataType_t::FLOAT, {p.batch, p.heads, p.queries, 1},
                 {p.heads * p.queries, p.queries, 1, 1});
    if (p.dropout_scale > 0) {
      check_tensor(*graph, uid::dropout_mask, type, {p.batch, p.heads, p.queries, p.keys},
                   {p.heads * p.queries * p.keys, p.queries * p.keys, p.keys, 1});
    }
    if (p.ragged) {
      for (const std::int64_t id : {uid::query_lengths, uid::key_lengths}) {
        check_tensor(*graph, id, fe::DataType_t::INT32, {p.batch, 1, 1, 1}, {1, 1, 1, 1});
      }
    }
    if (pass == Pass::backward) {
      check_dense(uid::output_grad, p.queries, p.value_width);
      check_dense(uid::query_grad, p.queries, p.width);
      check_dense(uid::key_grad, p.keys, p.width);
      check_dense(uid::value_grad, p.keys, p.value_width);
    }
  });
}

TEST_CASE("cuDNN gets the inputs' steps in its own order of axes") {
  for (const Pass pass : {Pass::forward, Pass::backward}) {
    const auto graph = graph_of(pass, cross(), 90);
    const auto type = fe::DataType_t::BFLOAT16;
    check_tensor(*graph, uid::query, type, {2, 3, 50, 40}, {6000, 2000, 40, 1});
    check_tensor(*graph, uid::key, type, {2, 3, 77, 40}, {9240, 40, 120, 1});
    check_tensor(*graph, uid::value, type, {2, 3, 77, 24}, {6160, 24, 80, 1});
  }
}

TEST_CASE("a variant pack has each pointer under its tensor's number") {
  std::int32_t ints[10];
  std::int64_t longs[ragged_arrays];
  float log_sums = 0;
  VariantPack expected{
      {uid::query, &ints[0]},         {uid::key, &ints[1]},         {uid::value, &ints[2]},
      {uid::query_lengths, &ints[3]}, {uid::key_lengths, &ints[4]}, {uid::output, &ints[5]},
      {uid::log_sums, &log_sums},     {uid::output_grad, &ints[6]}, {uid::query_grad, &ints[7]},
      {uid::key_grad, &ints[8]},      {uid::value_grad, &ints[9]},  {uid::dropout_mask, &expected}};
  FusedTensors tensors{&ints[0], &ints[1], &ints[2], &expected, &ints[3], &ints[4]};
  for (int k = 0; k < ragged_arrays; ++k) {
    tensors.offsets[k] = &longs[k];
    expected[uid::offsets + k] = &longs[k];
  }
  CHECK(backward_pack(ragged(2, 128, 128, 64, 2), tensors, &ints[5], &log_sums, &ints[6],
                      {&ints[7], &ints[8], &ints[9]}) == expected);
}

TEST_CASE("cuDNN has engines for the graphs, and wants exactly the variant packs' tensors" *
          doctest::skip(!has_stub())) {
  for_each_case([](Pass pass, const FusedProblem& p, int sm) {
    const auto graph = deviceless(pass, p, sm);
    REQUIRE(find_engines(*graph, nullptr));
    CHECK(graph->check_support().is_good());

    Numbers given;
    for (const auto& [id, address] : pass == Pass::forward
                                         ? forward_pack(p, {}, nullptr, nullptr)
                                         : backward_pack(p, {}, nullptr, nullptr, nullptr, {})) {
      given.push_back(id);
    }
    REQUIRE(graph->prepare_variant_pack_template().is_good());
    CHECK(std::ranges::is_permutation(graph->get_variant_pack_uids_sorted(), given));
  });
}

TEST_CASE("cuDNN compiles each kind of attention for an A100 and an H100" *
          doctest::skip(!has_stub())) {
  FusedProblem wide = cross(4096, 4096);  // ViTDet's global blocks, at 1024 pixels
  wide.width = 192;
  wide.value_width = 64;
  wide.query_steps = wide.key_steps = {4096 * 576, 576, 192};
  wide.value_steps = {4096 * 192, 192, 64};
  // Its queries are a slice of one projection.
  FusedProblem causal = with(&FusedProblem::causal, ragged(8, 256, 256, 64, 1.25F));
  causal.query_steps = {256 * 2304, 2304, 64};
  FusedProblem narrow_values = causal;
  narrow_values.value_width = 32;
  narrow_values.value_steps = {256 * 384, 384, 32};
  for (const int sm : {80, 90}) {
    for (const FusedProblem& p : {packed(64, 197), ragged(256, 128, 256, 64, 0),
                                  ragged(32, 128, 128, 32, 1.25F), causal, narrow_values, wide}) {
      for (const Pass pass : {Pass::forward, Pass::backward}) {
        INFO("sm_", sm, ", batch ", p.batch, ", values ", p.value_width, ", backward ",
             pass == Pass::backward);
        const auto graph = deviceless(pass, p, sm);
        if (sm == 80 && p.value_width != p.width && pass == Pass::backward) {
          CHECK(!find_engines(*graph, nullptr));  // so the tiles take it
        } else {
          check_compiles(*graph);
        }
      }
    }
  }
}

TEST_CASE("cuDNN has engines for the 16-bit weight gradients that it cannot write in fp32" *
          doctest::skip(!has_stub())) {
  const ConvGeometry stem{8, 1, 3, 64, 224, 112, 7, 2, 3, 1};
  const ConvGeometry depthwise{8, 96, 96, 96, 56, 56, 7, 1, 3, 1};
  const ConvGeometry one_output{4, 1, 256, 1, 64, 64, 3, 1, 1, 1};
  for (const int sm : {80, 90}) {
    for (const ConvGeometry& g : {stem, depthwise, one_output}) {
      INFO("sm_", sm, ", channels ", g.in_channels);
      const ConvProblem problem{ConvPass::weight_grad, g, ConvElement::bf16, false, false, true};
      const auto graph = convolution_graph(problem);
      graph->set_device_properties(described_device(sm)).set_sm_version(sm);
      check_compiles(*graph, barred_notes(problem));
      check_tensor(*graph, conv_uid::result, fe::DataType_t::BFLOAT16,
                   channels_last(0, {}, g.weight_shape()).dims,
                   channels_last(0, {}, g.weight_shape()).strides);
    }
  }
}

TEST_CASE("what cuDNN does not support has no plan") {
  FusedProblem odd = cross();
  odd.width = 36;
  FusedProblem wide = cross();
  wide.width = 256;
  for (const Pass pass : {Pass::forward, Pass::backward}) {
    CHECK(graph_of(pass, odd, 90)->validate().is_bad());
    CHECK(make_plan(deviceless(pass, odd, 90), nullptr).graph.get() == nullptr);
  }
  CHECK(graph_of(Pass::backward, wide, 90)->validate().is_good());
  CHECK(graph_of(Pass::backward, wide, 80)->validate().is_bad());
  // This one is valid, but no engine takes it.
  CHECK(graph_of(Pass::backward, cross(), 75)->validate().is_good());
  CHECK(make_plan(deviceless(Pass::backward, cross(), 75), nullptr).graph.get() == nullptr);
}

TEST_CASE("a fault in cuDNN throws, and is not taken for a missing plan") {
  FusedProblem negative = cross();
  negative.batch = -1;
  CHECK_THROWS_WITH_AS(make_plan(deviceless(Pass::forward, negative, 90), nullptr),
                       doctest::Contains("CUDNN_STATUS_BAD_PARAM"), Error);
  CHECK(!is_refusal({fe::error_code_t::HEURISTIC_QUERY_FAILED,
                     "No valid engine configs for\n"
                     "Warning: CUDNN_STATUS_NOT_SUPPORTED_RUNTIME_PREREQUISITE_MISSING"}));
}

TEST_CASE("a driver that cannot load cuDNN's kernels is a fault" * doctest::skip(!has_stub())) {
  CHECK_THROWS_WITH_AS(make_plan(deviceless(Pass::forward, cross(), 80), nullptr),
                       doctest::Contains("cuDNN: compilation failed"), Error);
}

TEST_CASE("cuDNN is not trusted with what it is known to get wrong") {
  const auto backward = [](const FusedProblem& p, int sm = 90, std::size_t version = 91900) {
    return is_trusted(Pass::backward, p, sm, version);
  };
  CHECK(backward(packed(8, 197)));
  CHECK(backward(packed(8, 384)));

  CHECK(!is_trusted(Pass::forward, packed(8, 384), 90, 91001));
  CHECK(backward(packed(8, 384), 90, 91002));
  CHECK(!backward(packed(8, 197), 90, 91500));
  CHECK(backward(packed(8, 197), 90, 91501));
  CHECK(backward(with(&FusedProblem::ragged, packed(8, 197)), 90, 91500));

  CHECK(!backward(ragged(8, 128, 128, 64, 1.25F), 90, 91300));
  CHECK(backward(ragged(8, 128, 128, 64, 1.25F), 90, 91400));
  CHECK(!backward(packed(8, 192)));
  CHECK(!backward(with(&FusedProblem::causal, cross(200, 192))));
  CHECK(backward(with(&FusedProblem::causal, packed(8, 192))));
  CHECK(backward(with(&FusedProblem::ragged, packed(8, 192))));
  CHECK(backward(packed(8, 192), 80));
  CHECK(is_trusted(Pass::forward, packed(8, 192), 90, 91900));

  using Limits = std::numeric_limits<float>;
  for (const float scale : {0.0F, -1.0F, Limits::infinity(), Limits::quiet_NaN()}) {
    FusedProblem p = cross();
    p.scale = scale;
    CHECK(!is_trusted(Pass::forward, p, 90, 91900));
  }
}

TEST_CASE("retape/cudnn.hpp installs both passes, which throw where there is no GPU") {
  REQUIRE(fused_attention == &cudnn::attention);
  CHECK((library_convolution == &cudnn::convolve));
  if (cuda::is_available()) return;
  CHECK_THROWS_WITH_AS(fused_attention->forward(cross(), {}, nullptr, nullptr),
                       doctest::Contains("no GPU is available"), Error);
  CHECK_THROWS_WITH_AS(fused_attention->backward(cross(), {}, nullptr, nullptr, nullptr, {}),
                       doctest::Contains("no GPU is available"), Error);
}

TEST_CASE("a convolution's graphs have channels last, and cuDNN has engines for ViTDet's") {
  const ConvGeometry odd{2, 2, 16, 24, {9, 7}, {5, 5}, {3, 2}, {2, 1}, {1, 0}, {1, 2}};
  const ConvGeometry head{4, 1, 256, 256, 64, 64, 3, 1, 1, 1};
  const ConvGeometry doubling{4, 1, 384, 768, 128, 64, 2, 2, 0, 1};
  const auto check = [](const Graph& graph, std::int64_t id, ConvPass array) {
    const auto type = array == ConvPass::weight_grad && id == conv_uid::result
                          ? fe::DataType_t::FLOAT
                          : fe::DataType_t::HALF;
    if (array == ConvPass::output) check_tensor(graph, id, type, {2, 24, 5, 5}, {600, 1, 120, 24});
    if (array == ConvPass::input_grad)
      check_tensor(graph, id, type, {2, 16, 9, 7}, {1008, 1, 112, 16});
    if (array == ConvPass::weight_grad)
      check_tensor(graph, id, type, {24, 8, 3, 2}, {48, 1, 16, 8});
  };
  using enum ConvPass;
  for (const ConvPass pass : {output, input_grad, weight_grad}) {
    CAPTURE(static_cast<int>(pass));
    const auto graph = convolution_graph({pass, odd, ConvElement::fp16, false, false});
    REQUIRE(graph->validate().is_good());
    check(*graph, conv_uid::first, pass == input_grad ? output : input_grad);
    check(*graph, conv_uid::second, pass == weight_grad ? output : weight_grad);
    check(*graph, conv_uid::result, pass);
    if (!has_stub()) continue;
    for (const ConvGeometry& g : {head, doubling}) {
      for (const ConvElement element : {ConvElement::bf16, ConvElement::fp16, ConvElement::fp32}) {
        CAPTURE(static_cast<int>(element));
        const ConvProblem problem{pass, g, element, element == ConvElement::fp32, false};
        const auto real = convolution_graph(problem);
        real->set_device_properties(described_device(90)).set_sm_version(90);
        CHECK(find_engines(*real, nullptr));
        CHECK(real->deselect_numeric_notes(barred_notes(problem)).check_support().is_good());
      }
    }
  }
}
