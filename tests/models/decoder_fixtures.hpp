// The folders that fixtures/make_decoders.py writes.
#pragma once

#include <string>
#include <vector>

#include "models/fixtures.hpp"

namespace model_tests {

using Llama = models::LlamaForCausalLM<float>;
using Gpt2 = models::Gpt2ForCausalLM<float>;
using Tokens = std::vector<Index>;

inline std::string decoder(const std::string& name) { return RETAPE_FIXTURES "/decoders/" + name; }

template <class Model>
Model decoder_in(const std::string& folder) {
  Model model(io::read_config<decltype(Model::config)>(folder));
  io::load_pretrained(model, folder);
  return model;
}

/// The batch of a decoder's expected.safetensors, whose rows have 9, 4 and 6 tokens.
struct DecoderBatch {
  explicit DecoderBatch(const std::string& name) : file(decoder(name) + "/expected.safetensors") {}

  /// The rows of a padded tensor, end to end.
  template <class T>
  rt::Tensor<T> packed(const rt::Tensor<T>& padded) const {
    return rt::concat({padded[0], padded[1].narrow(0, 0, 4), padded[2].narrow(0, 0, 6)});
  }

  std::vector<Tokens> prompts() const {
    std::vector<Tokens> rows;
    for (Index k = 0; k < 3; ++k)
      rows.push_back(ids[k].narrow(0, 0, offsets.length(k)).to_vector());
    return rows;
  }

  io::Safetensors file;
  rt::Tensor<Index> ids = file.read<Index>("input_ids");
  rt::Tensor<Index> labels = file.read<Index>("labels");
  rt::SequenceOffsets offsets{0, 9, 13, 19};
};

/// Calls `check(name, model)` with the model of each type.
void for_each_decoder(const auto& check) {
  for (const std::string name : {"llama", "mistral", "qwen2", "qwen3"}) {
    INFO(name);
    check(name, decoder_in<Llama>(decoder(name)));
  }
  INFO("gpt2");
  check("gpt2", decoder_in<Gpt2>(decoder("gpt2")));
}

}  // namespace model_tests
