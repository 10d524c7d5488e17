// Fine-tunes Llama, Mistral, Qwen or GPT-2 to continue texts, and continues prompts with it.
// docs/train-lm.md describes the flags.
#include <retape/cpu.hpp>

#include "common/fit.hpp"
#include "common/program.hpp"
#include "lm/data.hpp"
#include "lm/flags.hpp"
#include "lm/task.hpp"

namespace {

namespace rt = retape;

template <template <class, class> class Task, class Config>
void train(Config config, const trainer::LmOptions& own, const trainer::Options& options) {
  config.gradient_checkpointing = options.grad_checkpointing;
  const trainer::LmVocabulary vocabulary(config, own, options);
  const trainer::LmData data(vocabulary, own, options);
  trainer::LmSettings<Config> settings{config, own.generation, options.seed};
  settings.generation.vocab_size = vocabulary.vocab_size;
  settings.generation.stop_token_ids = vocabulary.stops;
  trainer::fit<Task>(settings, data, options);
}

void choose_family(const trainer::LmOptions& own, trainer::Options& options) {
  trainer::check_lm_flags(own);
  if (trainer::model_is_folder(options) &&
      rt::io::ConfigFields(options.model, "--model").holds("model_type", "gpt2")) {
    options.usual_lora_targets = {"*.c_attn"};
    return train<trainer::Gpt2Task>(rt::io::read_gpt2_config(options.model), own, options);
  }
  train<trainer::LlamaTask>(
      trainer::model_config(options, rt::io::read_llama_config, rt::models::llama_preset), own,
      options);
}

}  // namespace

int main(int argc, char** argv) {
  trainer::Options options;
  options.batch_size = 8;
  options.usual_rates = {.random = 1e-3, .pretrained = 5e-5, .adapters = 1e-3};
  options.usual_lora_targets = {"*.q_proj", "*.v_proj"};
  options.head = "";
  trainer::Program program("train_lm", "Trains Llama, Mistral, Qwen or GPT-2 to continue texts.",
                           options);
  trainer::LmOptions own;
  trainer::add_lm_flags(program, own);
  return program.run(argc, argv, [&] { choose_family(own, options); });
}
