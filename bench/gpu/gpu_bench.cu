// The GPU benchmarks, as one program so that nvcc compiles the kernels once.
//   gpu_bench kernels [--toy]                     memory-bound kernels against a copy
//   gpu_bench steps PRESET BATCH DROPOUT FOLDER   retape's side of compare_gpu.py
#include <exception>
#include <iostream>
#include <string>
#include <vector>

#include "kernels.hpp"
#include "steps.hpp"
#include "tasks.hpp"

namespace bench {
namespace {

void serve(const std::string& preset, Index batch, double dropout, const std::string& folder) {
  rt::require(batch > 0, "gpu_bench", "the batch size must be positive, but it is ", batch);
  rt::manual_seed(0);
  if (preset.starts_with("bert")) {
    return serve_steps(QuestionAnswering(bert_preset(preset), batch, dropout), folder);
  }
  rt::require(dropout == 0, "gpu_bench", "only BERT takes dropout");
  serve_steps(Classification(rt::models::vit_preset(preset), batch), folder);
}

void run(const std::vector<std::string>& words) {
  using Words = std::vector<std::string>;
  if (words == Words{"kernels"}) return KernelBench(KernelSizes{}).run();
  if (words == Words{"kernels", "--toy"}) return KernelBench({16, 64, 100, "vit-mnist"}).run();
  rt::require(words.size() == 5 && words[0] == "steps", "usage",
              "gpu_bench kernels [--toy] | gpu_bench steps PRESET BATCH DROPOUT FOLDER");
  serve(words[1], std::stoll(words[2]), std::stod(words[3]), words[4]);
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) try {
  bench::run({argv + 1, argv + argc});
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
