// predictions.jsonl, whole and after a signal.
#include <doctest/doctest.h>

#include <csignal>
#include <filesystem>
#include <vector>

#include "train/regression.hpp"

namespace predict_test {
namespace {

using namespace retape;
using namespace retape::testing;

TEST_CASE(
    "a signal or an error keeps the predictions so far, under a name that says they are "
    "unfinished") {
  const ScratchFolder folder;
  Line model;
  using Batch = std::vector<Index>;
  const train::Dataset<Batch> set{.size = 5, .batch = [](train::Samples samples, Index) {
                                    return Batch(samples.begin(), samples.end());
                                  }};
  const auto predict = [&](Index stop_at) {
    const auto lines = [&](const Batch& batch) {
      if (batch[0] == stop_at) std::raise(SIGTERM);
      require(stop_at != -2 || batch[0] != 2, "a test", "it fails");
      return std::vector<nlohmann::json>(batch.begin(), batch.end());
    };
    train::predict(model, set, lines, {.batch_size = 2, .output = folder / "run", .quiet = true});
  };

  predict(-1);
  CHECK_THROWS_WITH(predict(2), doctest::Contains("by a signal; 4 of 5 predictions"));
  CHECK(read_file(folder / "run/predictions-unfinished.jsonl") == "0\n1\n2\n3\n");
  CHECK(read_file(folder / "run/predictions.jsonl") == "0\n1\n2\n3\n4\n");
  CHECK_FALSE(std::filesystem::exists(folder / "run/.predictions.jsonl.partial"));

  CHECK_THROWS_WITH(predict(-2), doctest::Contains("it fails; 2 of 5 predictions"));
  CHECK(read_file(folder / "run/predictions-unfinished.jsonl") == "0\n1\n");

  predict(4);  // the last batch finishes the file
  CHECK(read_file(folder / "run/predictions.jsonl") == "0\n1\n2\n3\n4\n");
  CHECK_FALSE(std::filesystem::exists(folder / "run/predictions-unfinished.jsonl"));
}

}  // namespace
}  // namespace predict_test
