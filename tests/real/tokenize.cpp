// tokenize TOKENIZER [--time | --export FOLDER]: the C++ side of the checks of tokenizers. Reads
// one JSON request a line, {"text", "pair", "max_length", "special"}, of which only the first is
// needed, and answers each with a line. With --time, it prints only the CPU seconds that encoding
// all the texts takes. With --export, it also writes the files that a trainer would export.
#include <nlohmann/json.hpp>

#include <ctime>
#include <exception>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <string>
#include <string_view>
#include <vector>

#include <retape/data/tokenizer.hpp>
#include <retape/data/tokenizer/folder.hpp>
#include <retape/data/tokenizer/scores.hpp>

namespace {

using nlohmann::json;
using retape::data::Tokenizer;

json answer(const Tokenizer& tokenizer, const json& request) {
  retape::data::EncodeOptions options{.add_special_tokens = request.value("special", true)};
  if (request.contains("max_length")) options.max_length = request["max_length"].get<int>();
  const std::string text = request.at("text");
  const retape::data::Encoding encoding =
      request.contains("pair")
          ? tokenizer.encode_pair(text, request["pair"].get<std::string>(), options)
          : tokenizer.encode(text, options);
  return {{"ids", encoding.ids},
          {"type_ids", encoding.type_ids},
          {"decoded", tokenizer.decode(encoding.ids)}};
}

double seconds_to_encode(const Tokenizer& tokenizer) {
  std::vector<std::string> texts;
  for (std::string line; std::getline(std::cin, line);) {
    texts.push_back(json::parse(line).at("text"));
  }
  const std::clock_t start = std::clock();
  for (const std::string& text : texts) tokenizer.encode(text);
  return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
}

}  // namespace

int main(int argc, char** argv) try {
  const bool timed = argc == 3 && std::string_view(argv[2]) == "--time";
  const bool exports = argc == 4 && std::string_view(argv[2]) == "--export";
  retape::require(argc == 2 || timed || exports, "usage",
                  "tokenize TOKENIZER [--time | --export FOLDER] < REQUESTS");
  std::ios::sync_with_stdio(false);
  std::cin.tie(nullptr);
  const retape::detail::tokenizing::FolderTokenizer source(argv[1]);
  const Tokenizer tokenizer(source);
  if (exports) {
    const std::filesystem::path folder = argv[3];
    std::ofstream(folder / "tokenizer.json")
        << retape::detail::tokenizing::dump_tokenizer(source.file);
    std::ofstream(folder / "tokenizer_config.json") << source.exported_settings();
  }
  if (timed) {
    std::cout << seconds_to_encode(tokenizer) << '\n';
    return 0;
  }
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << answer(tokenizer, json::parse(line)).dump() << '\n';
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
