#include <doctest/doctest.h>

#include <cstdint>
#include <string>

#include <retape/io/safetensors.hpp>

#include "limits/stored_files.hpp"
#include "support/memory_cap.hpp"

namespace safetensors_limits_test {

using namespace retape::testing;

TEST_CASE("safetensors: sizes that the header claims take no memory") {
  const ScratchFolder folder;
  const auto check = [&](const std::string& bytes, const std::string& cause) {
    write_file(folder / "a", bytes);
    check_capped_refusal([&] { retape::io::Safetensors{folder / "a"}; }, cause);
  };
  const auto of_shape = [](const std::string& sizes) {
    return safetensors_bytes(R"({"a":{"dtype":"F32","data_offsets":[0,0],"shape":[)" + sizes +
                             "]}}");
  };
  check(little_endian<std::uint64_t>(100'000'001), "and the limit is 100000000");
  check(little_endian<std::uint64_t>(100'000'000), "truncated: its header needs 100000000 bytes");
  check(of_shape("1099511627776"), "needs 4398046511104");
  check(of_shape("0,281474976710657"), "exceeds the limit of 281474976710656 elements");
  check(of_shape(repeat("1,", 100'000) + '1'), "has 100001 axes, and the limit is 8");
}

TEST_CASE("safetensors: an index cannot open one shard under many names") {
  const ScratchFolder folder;
  write_file(folder / "shard", safetensors_bytes("{}"));
  write_file(folder / "index.json", R"({"weight_map": {"a": "shard\u0000 1"}})");
  check_capped_refusal([&] { retape::io::Safetensors{folder / "index.json"}; },
                       "the shard of 'a' must be a file beside it");
}

}  // namespace safetensors_limits_test
