// Measures what it costs to build a model and load a Hugging Face folder into it. The last mode is
// for a Llama, and the others for a BERT.
// Usage: load_model FOLDER fp32|frozen-bf16|trained-bf16|frozen-llama
#include <sys/resource.h>

#include <ctime>
#include <iostream>
#include <string>

#include <retape/io/pretrained.hpp>
#include <retape/retape.hpp>

namespace {

namespace rt = retape;

double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

double peak_mebibytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) / 1024;
}

template <class Model>
void measure(const std::string& folder, bool trained) {
  const double start = cpu_seconds();
  Model model(rt::io::read_config<decltype(Model::config)>(folder));
  const double before = peak_mebibytes();
  rt::io::load_pretrained(model, folder);
  if (!trained) rt::nn::freeze(model);
  const rt::optim::AdamW optimizer(rt::nn::parameters(model));
  std::cout << cpu_seconds() - start << " s of CPU time, " << peak_mebibytes()
            << " MiB resident at the peak, and " << before << " MiB before loading\n";
}

}  // namespace

int main(int argc, char** argv) {
  const std::string mode = argc == 3 ? argv[2] : "";
  if (mode == "fp32") {
    measure<rt::models::Bert<float>>(argv[1], true);
  } else if (mode == "frozen-bf16" || mode == "trained-bf16") {
    measure<rt::models::Bert<rt::bf16>>(argv[1], mode == "trained-bf16");
  } else if (mode == "frozen-llama") {
    measure<rt::models::LlamaForCausalLM<float>>(argv[1], false);
  } else {
    std::cerr << "usage: load_model FOLDER fp32|frozen-bf16|trained-bf16|frozen-llama\n";
    return 2;
  }
  return 0;
}
