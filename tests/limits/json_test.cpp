#include <doctest/doctest.h>

#include <filesystem>
#include <string>
#include <utility>

#include <retape/data/coco.hpp>
#include <retape/data/json.hpp>
#include <retape/data/table.hpp>
#include <retape/data/tokenizer.hpp>
#include <retape/io/safetensors.hpp>
#include <retape/io/state/saved_state.hpp>

#include "limits/stored_files.hpp"
#include "support/memory_cap.hpp"

namespace json_limits_test {

namespace rt = retape;
using namespace rt::testing;

constexpr std::size_t max_values = 1U << 22U;

std::string in_list(const std::string& entries) { return R"({"a":[)" + entries + "0]}"; }

TEST_CASE("JSON that would be far larger in memory is refused by each reader") {
  const ScratchFolder folder;
  const std::string file = folder / "a.json";
  const std::pair<std::string, const char*> documents[] = {
      {in_list(repeat("0,", max_values)), "more than 4194304 values"},
      {in_list(repeat("[[[[{}]]]],", max_values / 5)), "more than 4194304 values"},
      {in_list(repeat("[", 1'000'000)), "nests deeper than 64 levels"},
      {in_list(repeat(R"({"\\":)", 63)), "nests deeper than 64 levels"},
      {in_list(repeat("\t", 10'000'000) + '?'), "more than 1048576 line breaks and tabs"},
      {in_list(repeat("null,\t\t\t\t\t\t\t\t", 200'000) + '?'), "line breaks and tabs"}};
  for (const auto& [text, cause] : documents) {
    write_file(file, text);
    check_capped_refusal([&] { rt::detail::read_json(file, "config"); }, cause);
    check_capped_refusal([&] { rt::data::Tokenizer{file}; }, cause);
    check_capped_refusal([&] { rt::io::Safetensors{file}; }, cause);

    write_file(folder / "a.jsonl", text);
    check_capped_refusal([&] { rt::data::read_table(folder / "a.jsonl", {"a"}); }, cause);

    write_file(folder / "a.safetensors", safetensors_bytes(text));
    check_capped_refusal([&] { rt::io::Safetensors{folder / "a.safetensors"}; }, cause);

    nlohmann::json header = nlohmann::json::parse(R"({
      "__metadata__": {"format": "retape-training-state", "version": "1"},
      "checksum": {"dtype": "U8", "shape": [4], "data_offsets": [0, 4]}})");
    header["__metadata__"]["state"] = text;
    write_file(folder / "state.safetensors", sealed_bytes(header.dump(), ""));
    check_capped_refusal([&] { rt::io::SavedState{folder / ""}; }, cause, 160);
  }
}

TEST_CASE("a JSON file over the limit is not read") {
  const ScratchFolder folder;
  const std::string file = folder / "a.json";
  write_file(file, "{}");
  std::filesystem::resize_file(file, (256U << 20U) + 1);
  const std::string cause = "its 268435457 bytes exceed the limit of 268435456";
  check_capped_refusal([&] { rt::data::Tokenizer{file}; }, cause);
  check_capped_refusal([&] { rt::io::Safetensors{file}; }, cause);
}

TEST_CASE("JSON at the limits is read, and what lies in strings does not count") {
  const auto parse = [](const std::string& text) { return rt::detail::parse_json(text, "", ""); };
  CHECK(parse(repeat("[", 64) + repeat("]", 64)).is_array());
  CHECK(parse(in_list(repeat("0,", max_values - 3)))["a"].size() == max_values - 2);
  CHECK(parse(R"("\")" + repeat("[,", max_values) + '"').is_string());
}

TEST_CASE("COCO: entries do not add up to the limit on values, but all else does") {
  const ScratchFolder folder;
  const std::string file = folder / "a.json";
  const auto read = [&] { return rt::data::read_coco(file); };
  const std::string note = R"({"image_id":1,"caption":"a","segmentation":[)" + repeat("0,", 250);
  write_file(folder / "1.jpg", "");
  write_file(file, R"({"annotations":[)" + repeat(note + "0]},", 17'000) + note +
                       R"(0]}],"images":[{"id":1,"file_name":"1.jpg"}]})");
  CHECK(capped_outcome([&] { CHECK(read().images[0].captions.size() == 17'001); }) == "accepted");

  write_file(file, in_list(repeat("0,", 3 * max_values)));
  check_capped_refusal(read, "more than 4194304 values", 256);
  // Each object would cost a pass over all the zeros.
  write_file(file, in_list(repeat("0,", 100'000) + repeat("{},", 100'000)));
  check_capped_refusal(read, "a list of more than 16384 entries");
}

}  // namespace json_limits_test
