// A flag that is not understood gets its real cause.
#include <doctest/doctest.h>

#include <string>
#include <utility>

#include "examples/workspace.hpp"

namespace flag_test {
namespace {

using namespace retape::testing;

TEST_CASE_FIXTURE(Workspace, "an unknown flag gets the nearest one, and a stray word a hint") {
  for (const auto& [flags, message] : {
           std::pair{"--epoch 2", "there is no flag --epoch; the nearest is --epochs\n"},
           {"--batch_size=2", "there is no flag --batch_size; the nearest is --batch-size\n"},
           {"--learning_rate 0.1", "the nearest is --lr\n"},
           {"--num-train-epochs 2", "the nearest is --epochs\n"},
           {"--output-dir x", "the nearest is --output\n"},
           {"--save_steps 9", "the nearest is --save-every\n"},
           {"-lr 0.1", "the nearest is --lr\n"},
           {"--frobnicate", "there is no flag --frobnicate; --help lists them\n"},
           {"—lr 0.1", "typographic dash"},
           {"--train-data a.tar b.tar", "'b.tar' belongs to no flag"},
       }) {
    check_refused(flags, message);
  }
  check_fails(train_data + "--modle vit-mnist", "the nearest is --model\n");
}

TEST_CASE_FIXTURE(Workspace, "--config reads a file as editors save it, and names a wrong key") {
  using namespace std::string_literals;
  for (const std::string& text :
       {"lr = 0.25\rmax-steps = 1\r"s, "lr\u00A0=\u00A00.25\nmax-steps = 1"s,
        "\uFEFFlr = 0.25\r\n\r\nmax-steps = 1\r\n"s}) {
    write("run.toml", text);
    CHECK(train("--config run.toml")["lr"] == Numbers{0.25});
  }
  write("run.toml", "freeze = [\n  \"vit.e*\",  # the blocks\n  \"vit.l*\",\n]\nmax-steps = 1\n");
  check_contains(train("--config run.toml").out, " 195 trainable");
  for (const auto& [text, message] : {
           std::pair{"max_steps = 1\n",
                     "run.toml: there is no key 'max_steps'; the nearest is max-steps"},
           {"[training]\nlr = 0.1\n", "'training' is a table"},
           {"freeze = [\"a #b\"]  # why\nlr = 0\n", "'a #b' matches no parameter"},
           {"freeze = [\"a\"\nlr = 0\n", "no closing ]"},
           {"lr: 0.1\n", "is not TOML"},
       }) {
    write("run.toml", text);
    check_refused("--config run.toml", message);
  }
}

}  // namespace
}  // namespace flag_test
