// oneDNN's direct convolutions, in float. Versions 2 and 3 differ only in how one is described.
#pragma once

#include <oneapi/dnnl/dnnl.hpp>

#include <cstddef>
#include <map>
#include <string_view>
#include <tuple>
#include <unordered_map>

#include "retape/core/conv_geometry.hpp"
#include "retape/cpu/memory.hpp"
#include "retape/cpu/threads.hpp"

namespace retape::detail::cpu {

class OneDnnConvolution {
 public:
  /// Returns null where oneDNN has only its reference loops. A plan lasts until the next call.
  static const OneDnnConvolution* find(ConvPass pass, const ConvGeometry& geometry) {
    constexpr std::size_t most_plans = 1024;
    thread_local std::map<std::tuple<ConvPass, ConvGeometry, int>, OneDnnConvolution> plans;
    if (plans.size() == most_plans) plans.clear();
    const OneDnnConvolution& plan =
        plans.try_emplace({pass, geometry, get_num_threads()}, pass, geometry).first->second;
    return plan.convolution_ ? &plan : nullptr;
  }

  OneDnnConvolution(ConvPass pass, const ConvGeometry& g) try : pass_(pass) {
    const auto image = [](Index batch, Index channels, Size2d size) {
      return Desc({batch, channels, size.height, size.width}, f32, Tag::nhwc);
    };
    input_ = image(g.batch, g.in_channels, g.input);
    output_ = image(g.batch, g.out_channels, g.output);
    Dims dims{g.out_channels / g.groups, g.in_channels / g.groups, g.kernel.height, g.kernel.width};
    if (g.groups > 1) dims.insert(dims.begin(), g.groups);
    weight_ = Desc(dims, f32, g.groups > 1 ? Tag::goihw : Tag::oihw);

    const dnnl::primitive_desc chosen = choose(g, Desc(dims, f32, Tag::any));
    if (!chosen || std::string_view(chosen.impl_info_str()).starts_with("ref")) return;
    scratch_ = chosen.scratchpad_desc();
    const bool backward = pass == ConvPass::weight_grad;
    packed_ = backward ? chosen.diff_weights_desc(0) : chosen.weights_desc(0);
    repack_ = dnnl::reorder(dnnl::reorder::primitive_desc(engine(), backward ? packed_ : weight_,
                                                          engine(), backward ? weight_ : packed_));
    convolution_ = dnnl::primitive(chosen);
  } catch (const dnnl::error& error) {
    fail("conv2d", "oneDNN failed: ", error.what());
  }

  void run(const float* first, const float* second, float* result) const {
    const Scratch<std::byte> packed(static_cast<Index>(packed_.get_size()));
    const Scratch<std::byte> scratch(static_cast<Index>(scratch_.get_size()));
    if (rehearsing()) return;
    dnnl::stream stream(engine());
    dnnl::memory weight = at(weight_, pass_ == ConvPass::weight_grad ? result : second);
    dnnl::memory blocks = at(packed_, packed.data());
    std::unordered_map<int, dnnl::memory> arrays{
        {DNNL_ARG_SCRATCHPAD, at(scratch_, scratch.data())}};
    if (pass_ == ConvPass::weight_grad) {
      arrays.insert({{DNNL_ARG_SRC, at(input_, first)},
                     {DNNL_ARG_DIFF_DST, at(output_, second)},
                     {DNNL_ARG_DIFF_WEIGHTS, blocks}});
      convolution_.execute(stream, arrays);
      repack_.execute(stream, blocks, weight);
    } else {
      const bool forward = pass_ == ConvPass::output;
      arrays.insert(
          {{forward ? DNNL_ARG_SRC : DNNL_ARG_DIFF_SRC, at(input_, forward ? first : result)},
           {forward ? DNNL_ARG_DST : DNNL_ARG_DIFF_DST, at(output_, forward ? result : first)},
           {DNNL_ARG_WEIGHTS, blocks}});
      repack_.execute(stream, weight, blocks);
      convolution_.execute(stream, arrays);
    }
    stream.wait();
    note_library_threads();
  }

 private:
  using Desc = dnnl::memory::desc;
  using Dims = dnnl::memory::dims;
  using Tag = dnnl::memory::format_tag;
  static constexpr auto f32 = dnnl::memory::data_type::f32;

  static const dnnl::engine& engine() {
    static const auto* const cpu = new dnnl::engine(dnnl::engine::kind::cpu, 0);
    return *cpu;
  }

  static dnnl::memory at(const Desc& desc, const void* data) {
    return {desc, engine(), const_cast<void*>(data)};  // NOLINT(*-const-cast): inputs too
  }

  /// The result is empty if oneDNN has no such convolution.
  dnnl::primitive_desc choose(const ConvGeometry& g, const Desc& weight) const {
    constexpr auto direct = dnnl::algorithm::convolution_direct;
    constexpr auto training = dnnl::prop_kind::forward_training;
    const Dims stride{g.stride.height, g.stride.width};
    const Dims gaps{g.dilation.height - 1, g.dilation.width - 1};
    const Dims padding{g.padding.height, g.padding.width};
    dnnl::primitive_attr attributes;
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);  // so that budgets count it
    using Forward = dnnl::convolution_forward::primitive_desc;
    using Data = dnnl::convolution_backward_data::primitive_desc;
    using Weights = dnnl::convolution_backward_weights::primitive_desc;
#if DNNL_VERSION_MAJOR < 3
    const Forward forward(
        {training, direct, input_, weight, output_, stride, gaps, padding, padding}, attributes,
        engine(), true);
    const auto backward = [&]<class Kind>() -> dnnl::primitive_desc {
      return Kind({direct, input_, weight, output_, stride, gaps, padding, padding}, attributes,
                  engine(), forward, true);
    };
#else
    const Forward forward(engine(), training, direct, input_, weight, output_, stride, gaps,
                          padding, padding, attributes, true);
    const auto backward = [&]<class Kind>() -> dnnl::primitive_desc {
      return Kind(engine(), direct, input_, weight, output_, stride, gaps, padding, padding,
                  forward, attributes, true);
    };
#endif
    if (pass_ == ConvPass::output || !forward) return dnnl::primitive_desc(forward);
    return pass_ == ConvPass::input_grad ? backward.operator()<Data>()
                                         : backward.operator()<Weights>();
  }

  ConvPass pass_;
  Desc input_, output_, weight_, packed_, scratch_;
  dnnl::reorder repack_;
  dnnl::primitive convolution_;
};

}  // namespace retape::detail::cpu
