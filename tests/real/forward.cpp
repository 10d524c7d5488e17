// retape's side of check_models.py: loads a Hugging Face folder, runs it and exports it.
//
//   forward KIND MODEL_FOLDER WORK_FOLDER [lora|resize]
//
// It reads WORK_FOLDER/inputs.safetensors, and writes outputs.safetensors and export/ beside it.
#include <filesystem>
#include <iostream>
#include <string>
#include <vector>

#include <retape/io/pretrained.hpp>
#include <retape/retape.hpp>

namespace {

namespace rt = retape;
namespace models = rt::models;

struct Job {
  std::filesystem::path model;
  std::filesystem::path work;
  std::string change;
  rt::io::Safetensors inputs{work / "inputs.safetensors"};

  models::TokenBatch<> tokens() const {
    return {inputs.read<rt::Index>("input_ids"), inputs.read<bool>("padding_mask"),
            inputs.read<rt::Index>("token_type_ids")};
  }

  void load(rt::nn::Module auto& module, const rt::io::LoadPretrainedOptions& options = {}) const {
    std::cout << rt::io::load_pretrained(module, model, options);
    rt::nn::eval(module);
    if (change != "lora") return;
    for (const rt::AnyParameter& adapter : rt::nn::add_lora(module, {.rank = 4, .alpha = 8})) {
      auto weight = adapter.as<float>();
      rt::nn::init::normal_(weight, 0, 0.03);
    }
  }

  void finish(const rt::nn::Module auto& module,
              const std::vector<rt::io::NamedTensor>& outputs) const {
    rt::io::save_safetensors(work / "outputs.safetensors", outputs);
    rt::io::save_pretrained(module, work / "export");
  }
};

void run(const std::string& kind, const Job& job) {
  const rt::NoGrad no_grad;
  if (kind == "encoder") {
    models::Bert<float> model(rt::io::read_bert_config(job.model));
    job.load(model, {.may_be_new = {"pooler.*"}});
    job.finish(model, {{"last_hidden_state", model(job.tokens())},
                       {"pooler_output", model.embed(job.tokens(), models::Pooling::pooler)}});
  } else if (kind == "classifier") {
    models::BertForSequenceClassification<float> model(rt::io::read_bert_config(job.model));
    job.load(model, {.may_be_new = {"classifier.*"}});
    job.finish(model, {{"logits", model(job.tokens())}});
  } else if (kind == "masked_lm") {
    models::BertForMaskedLM<float> model(rt::io::read_bert_config(job.model));
    job.load(model);
    job.finish(model, {{"logits", model(job.tokens())}});
  } else if (kind == "llama") {
    models::LlamaForCausalLM<float> model(rt::io::read_llama_config(job.model));
    job.load(model);
    job.finish(model, {{"logits", model(job.inputs.read<rt::Index>("input_ids"))}});
  } else if (kind == "gpt2") {
    models::Gpt2ForCausalLM<float> model(rt::io::read_gpt2_config(job.model));
    job.load(model);
    job.finish(model, {{"logits", model(job.inputs.read<rt::Index>("input_ids"))}});
  } else if (kind == "vit_encoder") {
    models::Vit<float> model(rt::io::read_vit_config(job.model));
    job.load(model, {.may_be_new = {"pooler.*"}});
    const auto tokens = model(job.inputs.read<float>("pixel_values"));
    job.finish(model, {{"last_hidden_state", tokens}, {"pooler_output", model.pool(tokens)}});
  } else {
    rt::require(kind == "vit_classifier", "forward", "'", kind, "' is no kind of model");
    models::VitForImageClassification<float> model(rt::io::read_vit_config(job.model));
    job.load(model);
    const auto images = job.inputs.read<float>("pixel_values");
    const auto logits = model(images, true);
    if (job.change == "resize") model.resize({images.size(2), images.size(3)});
    job.finish(model, {{"logits", logits}});
  }
}

}  // namespace

int main(int argc, char** argv) try {
  rt::require(argc == 4 || argc == 5, "usage",
              "forward KIND MODEL_FOLDER WORK_FOLDER [lora|resize]");
  run(argv[1], {argv[2], argv[3], argc == 5 ? argv[4] : ""});
  return 0;
} catch (const rt::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
