#include <doctest/doctest.h>

#include <random>
#include <string>
#include <vector>

#include "retape/data/web_dataset.hpp"
#include "support/files.hpp"
#include "support/tar.hpp"

namespace shard_lines_test {

namespace rt = retape;
using namespace rt::testing;
using rt::Index;
using rt::detail::join;

TEST_CASE("split lines stream as shards with a sample for each line do, from any place") {
  for (unsigned seed = 1; seed <= 20; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    const ScratchFolder folder;
    std::vector<std::string> joined;
    std::vector<std::string> apart;
    Index multiline = 0;
    for (int shard = 0; shard < 3; ++shard) {
      TarMembers with_lines;
      TarMembers without;
      for (int image = 0; image < 4; ++image) {
        const std::string name = join(shard, '_', image);
        const auto lines = static_cast<Index>(random() % 4);
        std::string text;
        for (Index line = 0; line < lines; ++line) {
          text += join("line ", line, random() % 2 == 0 ? "\n" : " \r\n \r\n ");
          without.emplace_back(join(name, '_', line, ".jpg"), name);
          without.emplace_back(join(name, '_', line, ".txt"), join("line ", line));
        }
        multiline += lines > 1 ? 1 : 0;
        with_lines.emplace_back(name + ".jpg", name);
        with_lines.emplace_back(name + ".txt", text);
      }
      write_file(joined.emplace_back(folder / join("joined", shard)), tar_bytes(with_lines));
      write_file(apart.emplace_back(folder / join("apart", shard)), tar_bytes(without));
    }
    const rt::data::WebDatasetOptions options{
        .shuffle = seed % 4 != 0,
        .shuffle_buffer = 1 + static_cast<Index>(random() % 5),
        .seed = seed};
    const rt::data::WebDataset expected(apart, {{{"jpg"}}, {{"txt"}, true}}, options);
    const rt::data::WebDataset split(
        joined, {{{"jpg"}}, {.extensions = {"txt"}, .is_text = true, .split_lines = true}},
        options);
    REQUIRE(split.size() == expected.size());
    CHECK(split.multiline()[1].count == multiline);
    for (Index k = 0; k < 3 * split.size(); ++k) {
      const std::vector place{(k < split.size() ? k : static_cast<Index>(random())) % split.size()};
      const auto sample = split.read(k % 7 / 6, place)[0];
      CHECK(sample->fields == expected.read(k % 7 / 6, place)[0]->fields);
      CHECK(sample->fields[1] == join("line ", sample->line));
    }
  }
  CHECK_THROWS_WITH(rt::data::WebDataset({}, {{.extensions = {"jpg"}, .split_lines = true}}),
                    doctest::Contains("a text, may split_lines"));
}

}  // namespace shard_lines_test
