#include "retape/data/web_dataset.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <numeric>
#include <string>
#include <vector>

#include "retape/data/brace_pattern.hpp"
#include "support/files.hpp"
#include "support/tar.hpp"

namespace web_dataset_test {

namespace rt = retape;
using namespace rt::testing;
using doctest::Contains;
using rt::Index;
using rt::data::expand_braces;
using rt::data::WebDataset;
using Names = std::vector<std::string>;

struct Shards {
  ScratchFolder folder;
  std::vector<rt::data::ShardField> fields{{{"jpg", "png"}}, {{"txt"}, true}};

  static TarMembers samples(int first, int count) {
    TarMembers members;
    for (int k = first; k < first + count; ++k) {
      members.emplace_back(std::to_string(k) + ".jpg", "image " + std::to_string(k));
      members.emplace_back(std::to_string(k) + ".txt", std::to_string(k));
    }
    return members;
  }

  WebDataset of(const std::string& bytes) const {
    write_file(folder / "one.tar", bytes);
    return {{folder / "one.tar"}, fields, {.shuffle = false}};
  }

  /// Of 7, 0, 12 and 11 samples.
  WebDataset four(const rt::data::WebDatasetOptions& options) const {
    write_file(folder / "0.tar", tar_bytes(samples(0, 7)));
    write_file(folder / "1.tar", tar_bytes({}));
    write_gzip(folder / "2.tar", tar_bytes(samples(7, 12)));
    write_file(folder / "3.tar", tar_bytes(samples(19, 11)));
    return {expand_braces(folder / "{0..3}.tar"), fields, options};
  }

  static std::vector<Index> places(Index count) {
    std::vector<Index> all(count);
    std::iota(all.begin(), all.end(), 0);
    return all;
  }

  static std::vector<Index> numbers(const WebDataset::Samples& samples) {
    std::vector<Index> all;
    for (const auto& sample : samples) {
      CHECK(sample->fields[0] == "image " + sample->fields[1]);
      all.push_back(std::stoi(sample->fields[1]));
    }
    return all;
  }
};

TEST_CASE("brace patterns expand as in a shell") {
  CHECK(expand_braces("a/{008..010}.tar") == Names{"a/008.tar", "a/009.tar", "a/010.tar"});
  CHECK(expand_braces("{x,}{9..10}::{y}") == Names{"x9", "x10", "9", "10", "{y}"});
  CHECK(expand_braces("plain.tar") == Names{"plain.tar"});
  for (const char* range : {"{3..1}", "{a..c}", "{0..99999999999}", "{1..2..3}"}) {
    CHECK_THROWS_WITH(expand_braces(range), Contains("must be a rising range"));
  }
  CHECK_THROWS_WITH(expand_braces("{0..9999}{0..9999}"), Contains("more than 1048576 names"));
  CHECK_THROWS_WITH(expand_braces("a{0..3.tar"), Contains("is not closed"));
}

TEST_CASE_FIXTURE(Shards, "an epoch has each sample once, in an order that any place can start") {
  CHECK(numbers(four({.shuffle = false, .shuffle_buffer = 4}).read(3, places(30))) == places(30));
  for (const Index buffer : {1, 4, 9, 1000}) {
    CAPTURE(buffer);
    const WebDataset shards = four({.shuffle_buffer = buffer, .seed = 5});
    REQUIRE(shards.size() == 30);
    const std::vector<Index> order = numbers(shards.read(1, places(30)));
    CHECK(std::ranges::is_permutation(order, places(30)));
    if (buffer > 1) CHECK(order != numbers(shards.read(2, places(30))));
    if (buffer > 1) CHECK(order != numbers(four({.shuffle_buffer = buffer}).read(1, places(30))));
    const WebDataset resumed = four({.shuffle_buffer = buffer, .seed = 5});
    for (const Index place : {17, 18, 29, 3, 0, 22, 6, 7}) {
      CHECK(numbers(resumed.read(1, std::vector{place}))[0] == order[place]);
    }
  }
}

TEST_CASE_FIXTURE(Shards, "samples that lack a part are skipped and counted") {
  const WebDataset shards = of(tar_bytes({{"d/", ""},
                                          {"README", "x"},
                                          {"d/a.TXT",
                                           "\xEF\xBB\xBF"
                                           "1\r\n"},
                                          {"d/._a.png", "x"},
                                          {"d/a.json", "{}"},
                                          {"d/a.b.png", "x"},
                                          {"d/a.PNG", "image 1"},
                                          {"b.jpg", "x"},
                                          {"c.jpg", "x"},
                                          {"c.txt", " \n"},
                                          {"e.txt", "x"},
                                          {"f.jpg", ""},
                                          {"f.txt", "x"},
                                          {"é.jpg", "image 2"},
                                          {"é.txt", std::string("\xFF\xFE"
                                                                "2\0",
                                                                4)}}));
  CHECK(numbers(shards.read(0, places(shards.size()))) == std::vector<Index>{1, 2});
  CHECK(shards.strays().count == 1);
  CHECK(shards.skipped()[0].count == 2);
  CHECK(shards.skipped()[1].count == 2);
  CHECK(shards.skipped()[1].example == folder / "one.tar: b");
  CHECK_THROWS_WITH(shards.read(0, std::vector<Index>{2}), Contains("no sample 2 among 2"));
}

TEST_CASE_FIXTURE(Shards, "a shard that is cut anywhere before its end is named") {
  const std::string whole = tar_bytes(samples(0, 2));
  CHECK(of(whole + whole.substr(whole.size() - 1024) + tar_bytes(samples(2, 1))).size() == 3);
  for (std::size_t size = 0; size <= whole.size() - 1024; size += 128) {
    CAPTURE(size);
    CHECK_THROWS_WITH(of(whole.substr(0, size)), Contains("one.tar: "));
  }
  write_gzip(folder / "packed", whole);
  const std::string packed = read_file(folder / "packed");
  std::string changed = packed;
  changed[changed.size() - 6] ^= 1;
  CHECK_THROWS_WITH(of(changed), Contains("gzip: incorrect data check"));
  CHECK_THROWS_WITH(of(packed.substr(0, packed.size() - 20)), Contains("one.tar: "));
}

TEST_CASE_FIXTURE(Shards, "other damage is named too") {
  std::string bytes = tar_bytes(samples(0, 2));
  bytes[2048 + 3] = '!';
  CHECK_THROWS_WITH(of(bytes), Contains("one.tar: damaged at or after 0.txt"));
  CHECK_THROWS_WITH(of(std::string(2000, 'x')), Contains("one.tar: not a whole tar archive"));
  CHECK_THROWS_WITH(of(tar_bytes({{"a.jpg", "x"}, {"b.jpg", "x"}, {"a.txt", "x"}})),
                    Contains("one.tar: a.txt: it lies apart"));
  CHECK_THROWS_WITH(of(tar_bytes({{"a.txt", "caf\xE9"}})),
                    Contains("a.txt: line 1: not valid UTF-8"));
  CHECK_THROWS_WITH(of(tar_bytes({{"a.jpg", "x"}, {"a.txt", "x"}, {"a.jpg", "y"}})),
                    Contains("a.jpg: it is there twice"));
  CHECK_THROWS_WITH(WebDataset({folder / "gone.tar"}, fields), Contains("gone.tar: No such file"));

  const WebDataset shards = of(tar_bytes(samples(0, 2)));
  write_file(folder / "one.tar", tar_bytes(samples(0, 1)));
  CHECK_THROWS_WITH(shards.read(0, places(2)), Contains("has lost samples"));
}

}  // namespace web_dataset_test
