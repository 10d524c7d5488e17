#include "support/parquet.hpp"

#include <doctest/doctest.h>

#include <cstddef>
#include <filesystem>
#include <limits>
#include <string>
#include <vector>

#include <retape/data/table.hpp>

#include "support/files.hpp"

namespace {
namespace parquet_test {

namespace rt = retape;
using namespace rt::testing;
using rt::data::read_table;
using rt::data::TableOptions;
using Strings = std::vector<std::string>;

Strings cells(const std::string& name, const std::string& column,
              const TableOptions& options = {}) {
  return read_table(parquet_fixture(name), {column}, options).columns.at(0);
}

void check_refused(const std::string& path, const std::string& column, const std::string& cause,
                   const TableOptions& options = {}) {
  CHECK_THROWS_WITH_AS(read_table(path, {column}, options),
                       doctest::Contains(("read_table: " + path + ": " + cause).c_str()),
                       rt::Error);
}

TEST_CASE("Parquet gives the cells of JSON Lines" * doctest::skip(!has_parquet)) {
  const Strings names{"nested", "string", "large",      "view",  "dictionary", "bool",
                      "int8",   "int16",  "int32",      "int64", "uint8",      "uint16",
                      "uint32", "uint64", "half",       "float", "double",     "gaps",
                      "nulls",  "words",  "large_list", "pairs", "string"};
  const TableOptions options{.lists = names, .keep_gaps = true};
  const rt::data::Table table = read_table(parquet_fixture("rows"), names, options);
  const rt::data::Table lines = read_table(RETAPE_FIXTURES "/parquet/rows.jsonl", names, options);
  CHECK(table.lines == std::vector<rt::Index>{1, 2, 3, 4, 5});
  for (std::size_t column = 0; column < names.size(); ++column) {
    CAPTURE(names[column]);
    CHECK(table.columns.at(column) == lines.columns[column]);
  }
}

TEST_CASE("Parquet's columns are found by name" * doctest::skip(!has_parquet)) {
  const ScratchFolder folder;
  write_file(folder / "A.ParQuet", read_file(parquet_fixture("odd")));
  const std::string path = folder / "A.ParQuet";
  CHECK(read_table(path, {"text1", "TWIN"}).columns ==
        std::vector<Strings>{{"a", "b"}, {"3", "4"}});
  CHECK_THROWS_AS(read_table(path, {"date", "label"}), rt::data::MissingColumn);
  check_refused(path, "label", "no column 'label'; the columns are 'Text 1', 'twin', ");
  check_refused(path, "Twin", "duplicate columns: both 'twin' and 'TWIN' match 'Twin'");
}

TEST_CASE("Parquet's values that make no cell are refused" * doctest::skip(!has_parquet)) {
  const std::string rows = parquet_fixture("rows");
  const std::string odd = parquet_fixture("odd");
  check_refused(rows, "gaps", "row 3: 'gaps' is null");
  check_refused(rows, "words", "'words' is an array");
  check_refused(rows, "struct", "'struct' has the type struct<");
  check_refused(odd, "bytes", "'bytes' has the type binary");
  check_refused(odd, "date", "'date' has the type date32");
  check_refused(odd, "messages", "'messages' has the type list<", {.lists = {"messages"}});
  check_refused(odd, "latin1", "row 2: 'latin1' is not valid UTF-8");
  check_refused(odd, "nan", "row 2: 'nan' is NaN");
  CHECK(cells("odd", "nan", {.keep_gaps = true}) == Strings{"1", ""});
  check_refused(parquet_fixture("empty"), "text", "it has no rows");
}

TEST_CASE("Parquet's ClassLabel columns give names" * doctest::skip(!has_parquet)) {
  CHECK(cells("hub", "Label") == Strings{"pets", "bank"});
  CHECK(cells("hub", "count") == Strings{"0", "1"});
  CHECK(cells("hub", "tags", {.lists = {"tags"}}) ==
        Strings{R"(["O","B-pet"])", R"(["O","B-bank"])"});
  CHECK(cells("hub", "hidden", {.keep_gaps = true}) == Strings{"bank", ""});
  check_refused(parquet_fixture("hub"), "hidden", "row 2: 'hidden' is -1, which marks");
  for (const std::string name : {"list", "sequence"}) {
    CHECK(cells("older_hub", name, {.lists = {name}}) == Strings{R"(["b","a"])"});
  }
  check_refused(parquet_fixture("older_hub"), "beyond", "row 1: 'beyond' is 2, but the file names");
}

TEST_CASE("max_bytes also bounds what Parquet unpacks" * doctest::skip(!has_parquet)) {
  const std::string packed = parquet_fixture("packed");
  const std::string cause = "unpacked, its columns exceed the limit of ";
  check_refused(packed, "row", "its ", {.max_bytes = 100});
  check_refused(packed, "row", cause, {.max_bytes = 100'000});
  check_refused(packed, "row", cause, {.max_bytes = 20'000 * sizeof(std::string) + 19'999});
  check_refused(packed, "long", cause, {.max_bytes = 1'000'000});
  // The column of 400 MB is not wanted here, and the other one takes several batches.
  const Strings rows = cells("packed", "row", {.max_bytes = 1'000'000});
  REQUIRE(rows.size() == 20'000);
  CHECK(rows.back() == "3");
  CHECK(cells("packed", "row", {.max_bytes = std::numeric_limits<rt::Index>::max()}) == rows);
}

TEST_CASE("damaged Parquet files are refused" * doctest::skip(!has_parquet)) {
  const ScratchFolder folder;
  const std::string path = folder / "a.parquet";
  const std::string cause = "it is truncated, damaged or not a Parquet file";
  check_refused(path, "text", "No such file");
  const std::string whole = read_file(parquet_fixture("checksums"));
  for (std::size_t size = 0; size < whole.size(); size += 7) {
    write_file(path, whole.substr(0, size));
    check_refused(path, "text", cause);
  }
  write_file(path, std::string(whole).replace(whole.find("second"), 1, "S"));
  check_refused(path, "text", cause);

  // Without checksums a changed byte may pass, but the table must keep its shape.
  const std::string hub = read_file(parquet_fixture("hub"));
  int refused = 0;
  for (std::size_t at = 0; at < hub.size(); ++at) {
    std::string changed = hub;
    changed[at] = static_cast<char>(changed[at] ^ (1 << (at % 8)));
    std::filesystem::remove(path);  // some file systems flush a file that is written over
    write_file(path, changed);
    try {
      const auto table =
          read_table(path, {"text", "label", "tags"}, {.max_bytes = 1 << 20, .lists = {"tags"}});
      for (const Strings& column : table.columns) CHECK(std::ssize(column) == table.size());
    } catch (const rt::Error&) {
      ++refused;
    }
  }
  CHECK(refused > 100);
}

TEST_CASE("a folder of Parquet shards is refused") {
  const ScratchFolder folder;
  for (const std::string name : {"data", "spark.parquet"}) {
    std::filesystem::create_directory(folder / name);
    write_file(folder / name + "/train-00000-of-00002.parquet", "");
    check_refused(folder / name, "text", "it is a folder of Parquet shards");
  }
}

}  // namespace parquet_test
}  // namespace
