// Measures what it costs to build a BERT and load a Hugging Face folder into it.
// Usage: load_model FOLDER fp32|frozen-bf16|trained-bf16
#include <sys/resource.h>

#include <ctime>
#include <iostream>
#include <string>

#include <retape/io/pretrained.hpp>
#include <retape/retape.hpp>

namespace {

namespace rt = retape;

double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

template <class T>
void measure(const std::string& folder, bool trained) {
  const double start = cpu_seconds();
  rt::models::Bert<T> model(rt::io::read_bert_config(folder));
  rt::io::load_pretrained(model, folder);
  if (!trained) rt::nn::freeze(model);
  const rt::optim::AdamW optimizer(rt::nn::parameters(model));
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  std::cout << cpu_seconds() - start << " s of CPU time, " << usage.ru_maxrss / 1024
            << " MiB resident at the peak\n";
}

}  // namespace

int main(int argc, char** argv) {
  const std::string mode = argc == 3 ? argv[2] : "";
  if (mode == "fp32") {
    measure<float>(argv[1], true);
  } else if (mode == "frozen-bf16" || mode == "trained-bf16") {
    measure<rt::bf16>(argv[1], mode == "trained-bf16");
  } else {
    std::cerr << "usage: load_model FOLDER fp32|frozen-bf16|trained-bf16\n";
    return 2;
  }
  return 0;
}
