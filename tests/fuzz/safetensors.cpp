// The input is a header, a zero byte and the data. It is also tried as a whole file, and its JSON
// as an index of shards.
#include <span>

#include <retape/io/safetensors.hpp>
#include <retape/io/safetensors/header.hpp>
#include <retape/retape.hpp>

#include "fuzz/target.hpp"
#include "limits/stored_files.hpp"

namespace {

namespace rt = retape;
using rt::testing::safetensors_bytes;

constexpr std::string_view small_header = R"({"__metadata__": {"format": "pt"},
  "a": {"dtype": "F32", "shape": [2, 1], "data_offsets": [0, 8]},
  "b": {"dtype": "BOOL", "shape": [], "data_offsets": [8, 9]},
  "c": {"dtype": "I64", "shape": [0, 5], "data_offsets": [9, 9]}})";

void read_all(const rt::io::Safetensors& file) {
  for (const auto& [name, stored] : file.tensors()) {
    if (stored.dtype == "BOOL") {
      file.read<bool>(name);
    } else if (stored.dtype == "I64") {
      file.read<rt::Index>(name);
    } else {
      fuzz::expect(file.read<float>(name).shape() == stored.shape, "the stored shape");
      file.read<rt::bf16>(name);
    }
  }
}

/// On the heap, where the sanitizer sees a read past the end.
bool header_is_sound(std::string_view file) try {
  const std::vector<char> copy(file.begin(), file.end());
  const rt::detail::SafetensorsHeader header(std::as_bytes(std::span(copy)), "input");
  std::size_t bytes = 0;
  for (const auto& [name, stored] : header.tensors) {
    bytes += std::vector(stored.bytes.begin(), stored.bytes.end()).size();
  }
  fuzz::expect(bytes < file.size(), "tensors that share no bytes");
  return true;
} catch (const rt::Error&) {
  return false;
}

}  // namespace

std::vector<std::string> fuzz::seeds() {
  const std::string data(9, '\1');
  std::vector<std::string> all{std::string(small_header) + '\0' + data,
                               safetensors_bytes(small_header, data),
                               R"({"weight_map": {"a": "shard", "b": "shard"}})"};
  for (const auto& type : rt::detail::stored_types) {
    all.push_back(rt::detail::join(R"({"x": {"dtype": ")", type.dtype, R"(", "shape": [)",
                                   8 / type.bytes, R"(], "data_offsets": [0, 8]}})", '\0',
                                   data.substr(1)));
  }
  return all;
}

void fuzz::run(std::string_view input) {
  const auto [header, data] = split(input);
  for (const std::string& file : {std::string(input), safetensors_bytes(header, data)}) {
    if (header_is_sound(file)) read_all(rt::io::Safetensors(scratch_file("model", file)));
  }
  if (header.find("weight_map") == std::string_view::npos) return;
  scratch_file("shard", safetensors_bytes(small_header, std::string(9, '\1')));
  read_all(rt::io::Safetensors(scratch_file("index.json", header)));
}
