#include <doctest/doctest.h>

#include <string>

#include <retape/data/idx.hpp>

#include "support/files.hpp"
#include "support/memory_cap.hpp"

namespace idx_limits_test {

using namespace retape::testing;
using retape::data::read_idx;

TEST_CASE("IDX: sizes that the header claims take no memory") {
  const ScratchFolder folder;
  const std::string file = folder / "a.gz";
  const auto read = [&] { read_idx(file); };
  write_gzip(file, idx_header({65536, 65536}) + "abc");
  check_capped_refusal(read, "needs 4294967296 bytes, but there are 3");
  write_gzip(file, idx_header({65536, 65537}));
  check_capped_refusal(read, "exceeds the limit of 4294967296 bytes");
  write_gzip(file, std::string{0, 0, 8, 9});
  check_capped_refusal(read, "9 axes, but there must be 1 to 8");
}

TEST_CASE("IDX: data beyond the header or the limit is not unpacked") {
  const ScratchFolder folder;
  const std::string file = folder / "a.gz";
  write_gzip(file, std::string(1U << 20U, '\0'));
  const std::string gibibyte = repeat(read_file(file), 1024);  // gzip streams may follow each other
  const auto write_with_header = [&](const retape::Shape& shape) {
    write_gzip(file, idx_header(shape));
    write_file(file, read_file(file) + gibibyte);
  };
  write_with_header({10});
  check_capped_refusal([&] { read_idx(file); }, "more data follows the 10 bytes");
  write_with_header({1 << 30});
  check_capped_refusal([&] { read_idx(file, {.max_bytes = 1000}); }, "the limit of 1000 bytes");
}

TEST_CASE("IDX: a name of labels that the system refuses is retape's error") {
  const ScratchFolder folder;
  const std::string longest_name = "images" + std::string(249, 'a');
  check_capped_refusal([&] { retape::data::find_idx_labels(folder / longest_name); },
                       "found no labels");
}

}  // namespace idx_limits_test
