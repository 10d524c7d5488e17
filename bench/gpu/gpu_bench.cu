// The GPU benchmarks, as one program so that nvcc compiles the kernels once.
//   gpu_bench versions                            the GPU, its driver and the libraries
//   gpu_bench kernels [--toy]                     memory-bound kernels against a copy
//   gpu_bench ops vit|bert|classifier [--toy]     a training step's time, and each op's
//   gpu_bench routes [--toy]                      each pair of competing routes
//   gpu_bench uploads                             a batch's cost to the training thread
//   gpu_bench steps PRESET BATCH DROPOUT FOLDER   retape's side of compare_gpu.py
#include <exception>
#include <iostream>
#include <string>
#include <utility>
#include <vector>

#include "kernels.hpp"
#include "op_times.hpp"
#include "routes.hpp"
#include "steps.hpp"
#include "tasks.hpp"
#include "uploads.hpp"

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

void print_versions() {
  const std::string name = rt::cuda::device_name();
  int driver = 0;
  check(cudaDriverGetVersion(&driver), "cudaDriverGetVersion");
  std::cout << "GPUs: " << rt::cuda::device_count() << ", " << name << ", "
            << rt::cuda::multiprocessor_count() << " SMs, driver for CUDA " << driver
            << ", built with " << CUDART_VERSION << '\n';
}

template <class Task>
void time_ops(Task task) {
  GpuTraining<Task> training(std::move(task));
  OpTimes::print([&] { training.step(); });
}

/// Returns false if the words name no benchmark.
bool run(std::vector<std::string> words) {
  using Words = std::vector<std::string>;
  const bool toy = !words.empty() && words.back() == "--toy";
  if (toy) words.pop_back();
  const BertConfig bert = bert_preset(toy ? "bert-toy" : "bert-base");
  if (words == Words{"versions"}) {
    print_versions();
  } else if (words == Words{"kernels"}) {
    KernelBench(toy ? KernelSizes{16, 64, 100, "vit-mnist"} : KernelSizes{}).run();
  } else if (words == Words{"ops", "vit"}) {
    time_ops(Classification(rt::models::vit_preset(toy ? "vit-mnist" : "vit-base"), toy ? 2 : 256));
  } else if (words == Words{"ops", "bert"}) {
    time_ops(QuestionAnswering(bert, toy ? 2 : 32, 0.1));
  } else if (words == Words{"ops", "classifier"}) {
    time_ops(TextClassification(bert, toy ? 2 : 32, 0.1));
  } else if (words == Words{"routes"}) {
    RouteBench(toy).run();
  } else if (words == Words{"uploads"}) {
    time_uploads();
  } else if (words.size() == 5 && words[0] == "steps") {
    serve(words[1], std::stoll(words[2]), std::stod(words[3]), words[4]);
  } else {
    return false;
  }
  return true;
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) try {
  if (bench::run({argv + 1, argv + argc})) return 0;
  std::cerr << "usage: gpu_bench versions | uploads | steps PRESET BATCH DROPOUT FOLDER\n"
               "       gpu_bench kernels | routes | ops vit|bert|classifier [--toy]\n";
  return 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
