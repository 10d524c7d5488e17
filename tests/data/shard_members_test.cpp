#include <doctest/doctest.h>

#include <string>
#include <vector>

#include "retape/data/web_dataset.hpp"
#include "support/files.hpp"
#include "support/tar.hpp"

namespace shard_members_test {

namespace rt = retape;
using namespace rt::testing;

/// Returns each sample as "key image text".
std::vector<std::string> samples_in(const TarMembers& members) {
  const ScratchFolder folder;
  write_file(folder / "a.tar", tar_bytes(members));
  const rt::data::WebDataset shard(
      {folder / "a.tar"}, {{{"jpg", "bmp"}}, {{"txt", "caption"}, true}}, {.shuffle = false});
  std::vector<std::string> all;
  for (rt::Index place = 0; place < shard.size(); ++place) {
    const auto sample = shard.read(0, std::vector{place})[0];
    all.push_back(sample->key + ' ' + sample->fields[0] + ' ' + sample->fields[1]);
  }
  return all;
}

TEST_CASE("a shard's metadata is no sample, and does not part the files of one") {
  CHECK(samples_in({{"__meta__/a.jpg", "x"}, {"__meta__/a.txt", "x"}}).empty());
  CHECK(samples_in({{"./__meta__/a.jpg", "x"}, {"./__meta__/a.txt", "x"}}).empty());
  CHECK(samples_in({{"a.jpg", "1"},
                    {"__index.json__", "x"},
                    {"a.txt", "2"},
                    {"d/__x__/b.jpg", "3"},
                    {"d/__x__/b.txt", "4"},
                    {"__c__.jpg", "5"},
                    {"__c__.txt", "6"}}) ==
        std::vector<std::string>{"a 1 2", "d/__x__/b 3 4", "__c__ 5 6"});
}

TEST_CASE("of a sample's files for one field, the first in the list of extensions counts") {
  CHECK(samples_in({{"a.bmp", "mask"},
                    {"a.caption", "other"},
                    {"a.jpg", "photo"},
                    {"a.txt", "text"},
                    {"b.jpg", "photo"},
                    {"b.bmp", "mask"},
                    {"b.caption", "other"},
                    {"b.txt", " "}}) == std::vector<std::string>{"a photo text", "b photo other"});
}

}  // namespace shard_members_test
