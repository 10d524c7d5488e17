// A causal language model learns to repeat its prompt. docs/tutorial.md walks through it.
#include <array>
#include <cmath>
#include <iostream>
#include <string_view>

#include <retape/cpu.hpp>
#include <retape/nn.hpp>
#include <retape/optim.hpp>

namespace rt = retape;
using Tensor = rt::Tensor<float>;
using Tokens = rt::Tensor<rt::Index>;

constexpr rt::Index vocabulary = 16, prompt_length = 8, width = 32, heads = 2;

/// Rotary positions: turns each pair of features by an angle that grows with the position.
template <rt::Floating T>
struct Rotary {
  static constexpr std::string_view name = "rotary";

  rt::Shape shape(rt::InputShapes in) const {
    rt::require(in[0].rank() == 4 && in[0][3] % 2 == 0, name, "shape ", in[0],
                " must be [batch, heads, length, an even width]");
    return in[0];
  }

  void forward(const rt::Forward<T>& pass) const {
    turn(pass.input(0).data(), pass.output(), pass.input_shape(0), 1);
  }

  // The gradient is the opposite turn, so the tape need not save anything.
  rt::Reads reads(rt::Wanted) const { return {}; }

  void backward(const rt::Backward<T>& pass) const {
    turn(pass.output_grad_data(), pass.input_grad(0), pass.input_shape(0), -1);
  }

  static void turn(const T* from, T* to, const rt::Shape& shape, T direction) {
    const rt::Index sequences = shape[0] * shape[1], length = shape[2], features = shape[3];
    for (rt::Index position = 0; position < length; ++position) {
      for (rt::Index pair = 0; pair < features; pair += 2) {
        const T angle = direction * T(position) * std::pow(T(100), -T(pair) / T(features));
        const T cos = std::cos(angle), sin = std::sin(angle);
        for (rt::Index sequence = 0; sequence < sequences; ++sequence) {
          const rt::Index i = (sequence * length + position) * features + pair;
          to[i] = from[i] * cos - from[i + 1] * sin;
          to[i + 1] = from[i] * sin + from[i + 1] * cos;
        }
      }
    }
  }
};

struct Block {
  rt::nn::RMSNorm<float> attention_norm{width}, mlp_norm{width};
  rt::nn::Linear<float> qkv{width, 3 * width}, out{width, width};
  rt::nn::Linear<float> up{width, 4 * width}, down{4 * width, width};

  void visit(auto& member) {
    member("attention_norm", attention_norm);
    member("qkv", qkv);
    member("out", out);
    member("mlp_norm", mlp_norm);
    member("up", up);
    member("down", down);
  }

  Tensor operator()(Tensor x) const {
    const rt::Index batch = x.size(0), length = x.size(1);
    const auto parts = qkv(attention_norm(x))
                           .reshape({batch, length, 3, heads, width / heads})
                           .permute({2, 0, 3, 1, 4});  // [3, batch, heads, length, head width]
    const auto query = rt::apply_op(Rotary<float>{}, parts[0]);
    const auto key = rt::apply_op(Rotary<float>{}, parts[1]);
    const auto mixed = rt::scaled_dot_product_attention(query, key, parts[2], {.is_causal = true});
    x += out(mixed.transpose(1, 2).reshape({batch, length, width}));
    return x + down(rt::gelu(up(mlp_norm(x))));
  }
};

struct LanguageModel {
  rt::nn::Embedding<float> table{vocabulary, width};
  std::array<Block, 2> blocks;
  rt::nn::RMSNorm<float> norm{width};
  rt::nn::Linear<float> head{width, vocabulary, /*with_bias=*/false};

  LanguageModel() {
    rt::nn::init::normal_(table.weight, 0, 0.1);  // small, since it also scales the logits
    head.weight.tie(table.weight);
  }

  void visit(auto& member) {
    member("table", table);
    member("blocks", blocks);
    member("norm", norm);
    member("head", head);
  }

  /// From [batch, length] to the logits of each token's successor, [batch, length, vocabulary].
  Tensor operator()(const Tokens& tokens) const {
    Tensor x = table(tokens);
    for (const Block& block : blocks) x = rt::checkpoint([&] { return block(x); });
    return head(norm(x));
  }
};

Tokens random_prompts(rt::Index count) {
  return rt::randint(0, vocabulary, {count, prompt_length});
}

void train(LanguageModel& model, rt::Index steps) {
  const auto parameters = rt::nn::parameters(model);
  rt::optim::AdamW optimizer(parameters, {.weight_decay = 0.01});
  const rt::optim::LrSchedule schedule{
      .lr = 1e-2, .warmup_steps = 20, .total_steps = steps, .decay = rt::optim::Decay::cosine};

  for (rt::Index step = 0; step < steps; ++step) {
    const Tokens prompts = random_prompts(32);
    const Tokens text = rt::concat({prompts, prompts}, 1);
    // A prompt is random, so only the predictions of its repetition count.
    const Tensor logits = model(text).narrow(1, prompt_length - 1, prompt_length);
    const auto loss = rt::cross_entropy(logits.flatten(0, 1), prompts.flatten());
    loss.backward();
    rt::optim::clip_grad_norm(parameters, 1.0);
    optimizer.set_lr(schedule(step));
    optimizer.step();
    optimizer.zero_grad();
    if ((step + 1) % 50 == 0) std::cout << "step " << step + 1 << ": loss " << loss.item() << '\n';
  }
}

/// The `count` most likely tokens after `text`, chosen one at a time.
Tokens generate(const LanguageModel& model, Tokens text, rt::Index count) {
  const rt::NoGrad guard;
  for (rt::Index i = 0; i < count; ++i) {
    const Tokens next = rt::argmax(model(text).select(1, -1), -1);
    text = rt::concat({text, next.unsqueeze(1)}, 1);
  }
  return text.narrow(1, text.size(1) - count, count);
}

int main() {
  rt::manual_seed(0);
  const auto rotary = [](const auto& in) { return rt::apply_op(Rotary<double>{}, in[0]); };
  rt::gradcheck(rotary, {rt::randn<double>({2, 2, 3, 4}).requires_grad_()});  // throws if wrong

  LanguageModel model;
  train(model, 150);

  rt::nn::eval(model);
  const Tokens prompts = random_prompts(200);
  const Tokens answers = generate(model, prompts, prompt_length);
  const float accuracy = rt::mean(rt::cast<float>(answers == prompts)).item();
  std::cout << "prompt " << prompts[0] << "\nanswer " << answers[0] << '\n';
  std::cout << "accuracy " << accuracy << '\n';
  return accuracy > 0.95F ? 0 : 1;
}
