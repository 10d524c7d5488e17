#include <doctest/doctest.h>

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <random>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <retape/data/table.hpp>

#include "support/files.hpp"

namespace {
namespace table_test {

namespace rt = retape;
using namespace rt::testing;
using namespace std::string_literals;
using rt::data::Quoting;
using Strings = std::vector<std::string>;
using Columns = std::vector<Strings>;
using Lines = std::vector<rt::Index>;

const Strings text_and_label{"text", "label"};

rt::data::Table read(const std::string& name, const std::string& bytes,
                     const Strings& columns = text_and_label,
                     const rt::data::TableOptions& options = {}) {
  const ScratchFolder folder;
  write_file(folder / name, bytes);
  return rt::data::read_table(folder / name, columns, options);
}

/// The message without the op and the folder.
std::string refusal(const std::string& name, const std::string& bytes,
                    const Strings& columns = text_and_label,
                    const rt::data::TableOptions& options = {}) {
  try {
    read(name, bytes, columns, options);
  } catch (const rt::Error& error) {
    const std::string message = error.what();
    return message.substr(message.find('/' + name) + 1);
  }
  return "nothing was thrown";
}

void check_refused(const std::string& name, const std::string& bytes, const std::string& cause) {
  const std::string expected = name + ": " + cause;
  CHECK(refusal(name, bytes).substr(0, expected.size()) == expected);
}

std::string utf16(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(big_endian ? unit >> 8U : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8U);
  }
  return bytes;
}

TEST_CASE("read_table gives the columns in the order asked for, and the line of each row") {
  const rt::data::Table table =
      read("a.csv", "label,id,text\nx,1,\"a,\n\"\"b\"\"\"\n\n,2, 5\" disk \ny,3,\"\"");
  CHECK(table.columns == Columns{{"a,\n\"b\"", " 5\" disk ", ""}, {"x", "", "y"}});
  CHECK(table.lines == Lines{2, 5, 6});
  CHECK(table.size() == 3);
}

TEST_CASE("read_table reads a file as people save it") {
  const std::u16string excel = u"\uFEFFtext\tlabel\r\ncafé 😀\tx\r\n\"b\r\nc\"\ty\r\n";
  const std::string rows = "café 😀,x\n\"b\nc\",y\n";
  const Strings files{
      "\uFEFFtext,label\n" + rows,
      utf16(excel, false),
      utf16(excel, true),
      "text,label\r\ncafé 😀,x\r\n\"b\r\nc\",y\r\n",
      "text,label\rcafé 😀,x\r\"b\rc\",y",
      "text;label\ncafé 😀;x\n\"b\nc\";y\n",
      "text|label\ncafé 😀|x\n\"b\nc\"|y\n",
      "sep=;\ntext;label\ncafé 😀;x\n\"b\nc\";y\n",
      "sep=:\ntext:label\ncafé 😀:x\n\"b\nc\":y\n",
      "\"My data; by text, label\n# 2024,,\n,\n\ntext,label\n" + rows,
      "text,label\n\n,\n  \ncafé 😀,x\n,,,\n\"\",\"\"\n\"b\nc\",y\n\n\n",
      "text,label,\ncafé 😀,x,\n\"b\nc\",y,\n",
      "text,label,,\n" + rows,
      "text,label\ncafé 😀,x,,\n\"b\nc\",y\n",
      "text,label,\ncafé 😀,x,check this\n\"b\nc\",y,\n",
      " TEXT\u00A0,La_bel \n" + rows,
      "\"text\",\"label\"\n" + rows,
      "text , label\ncafé 😀 , x \n  \"b\nc\" , y\n",
      ",Text,text,\"long\nname\",id,id,label\n0,-,café 😀,,,,x\n1,-,\"b\nc\",,,,y\n",
      "\uFEFFtext,label\ncafé 😀,x\n\uFEFFtext,label\n\"b\nc\",y\n",
  };
  for (const std::string& file : files) {
    CAPTURE(file);
    CHECK(read("a.txt", file).columns == Columns{{"café 😀", "b\nc"}, {"x", "y"}});
  }
  CHECK(read("a.csv", "Größe,Text 1\n1,2\n", {"GRÖSSE", "text1"}).columns == Columns{{"1"}, {"2"}});
}

TEST_CASE("read_table does not take separators in the text for the file's") {
  CHECK(read("a.csv", "text;label\na,b,c,d;0,5\n").columns == Columns{{"a,b,c,d"}, {"0,5"}});
  CHECK(read("a.csv", "text\na, b; c\n\"d, e\"\n", {"text"}).columns ==
        Columns{{"a, b; c", "d, e"}});
  CHECK(refusal("a.csv", "sentence,kind\nhello,text\nbye,image\n", {"text"}) ==
        "a.csv: line 1: no column 'text'; the columns are 'sentence', 'kind'");
}

TEST_CASE("read_table tells quotes that enclose a TSV field from quotes in its text") {
  const auto texts = [](const std::string& rows, Quoting quoting = Quoting::automatic) {
    return read("a.tsv", "text\tlabel\n" + rows, {"text"}, {.quoting = quoting}).columns[0];
  };
  SUBCASE("as pandas and Excel write them") {
    CHECK(texts("\"say \"\"hi\"\"\"\tx\n\"a, b\"\ty\n") == Strings{"say \"hi\"", "a, b"});
    CHECK(texts("\"a\tb\"\tx\n\"c\nd\"\ty\n") == Strings{"a\tb", "c\nd"});
    CHECK(texts("\"a\"\t1\n\"b\"\t2\n\"c\"\t3\n") == Strings{"a", "b", "c"});
    CHECK(texts("\"a,\"\t1\nb\t2\n\"c,\"\t3\n\"d,\"\t4\n") == Strings{"a,", "b", "c,", "d,"});
    CHECK(read("a.tsv", "\"text\"\t\"label\"\n\"a\"\t1\n").columns == Columns{{"a"}, {"1"}});
  }
  SUBCASE("as GLUE has them") {
    CHECK(texts("\"Hi,\" he said\tx\n\"Yes\"\ty\n") == Strings{"\"Hi,\" he said", "\"Yes\""});
    CHECK(texts("\"open\tx\nb\ty\n") == Strings{"\"open", "b"});
    CHECK(texts("\"Yes\"\tx\nsay \"no\"\ty\n") == Strings{"\"Yes\"", "say \"no\""});
  }
  SUBCASE("where both readings work, the user chooses") {
    const std::string joinable = "a\tx\n\"b\ty\nc\"\tz\n";
    check_refused("a.tsv", "text\tlabel\n" + joinable, "line 3: ambiguous quotes");
    CHECK(texts(joinable, Quoting::literal) == Strings{"a", "\"b", "c\""});
    CHECK(texts(joinable, Quoting::quoted) == Strings{"a", "b\ty\nc"});
    check_refused("a.tsv", "text\tlabel\n\"Yes\"\tx\n", "line 2: ambiguous quotes");
    CHECK(texts("a\t\"unwanted\"\n") == Strings{"a"});
  }
  SUBCASE("a damaged file is not read the other way") {
    check_refused("a.tsv", "text\tlabel\n\"a \"\"b\"\"\"\tx\nc\t\"cut", "line 3: an unclosed");
    check_refused("a.tsv", "text\tlabel\n\"a\" b\tx\nc\ty\nd\n", "line 4: too few fields");
  }
}

TEST_CASE("read_table names the line and the cause of a bad row") {
  const auto check = [](const std::string& rows, const std::string& cause) {
    check_refused("a.csv", "text,label\r\n" + rows, cause);
  };
  check("\"a\nb\",x\nc, d,y\n", "line 4: too many fields: 3, but the header on line 1 names 2");
  check("a,x\nb\n", "line 3: too few fields: 1");
  check("a,\nb, c,\n", "line 3: too many fields");
  check("a,x\n\"b,y\nc,z\n", "line 3: an unclosed quote at '\"b,y...'");
  check("\"a,x\nb,y\n\"c\",z\n",
        "line 2: an unclosed quote at '\"a,x...': the next one, on line 4");
  check("\"say \"hi\"\",x\n", "line 2: text follows the closing quote");
  check("a,x\rcaf\xE9,y\n", "line 3: not valid UTF-8; save the file as UTF-8");
  check("a,\xED\xA0\x80\n", "line 2: not valid UTF-8");
  check("a,\xF0\x9F", "line 2: not valid UTF-8");
  check("a\0,x\n"s, "line 2: a NUL byte");
  check(std::string(100'001, ','), "line 2: more fields than the limit of 100000");
  check(",\n", "no rows follow the header");
  check_refused("a.csv", "text,label,\na,x\nb, c,y\n", "line 3: too many fields");
}

TEST_CASE("read_table says what is wrong with a file as a whole") {
  check_refused("a.csv", "Title\nsentence;Label\na,b,c;x\n",
                "line 2: no column 'text'; the columns are 'sentence', 'Label'");
  check_refused("a.csv", "Title\nx,y\n1,2\n", "line 2: no column 'text'; the columns are 'x', 'y'");
  check_refused("a.csv", "text,label,label\na,b,c\n", "line 1: duplicate columns");
  check_refused("a.csv", "Text,TEXT,label\na,b,c\n", "line 1: duplicate columns: both 'Text' and");
  check_refused("a.csv", std::string((1U << 20U) + 1, 'a'), "found no header");
  check_refused("a.csv", "\uFEFF\n \n", "no rows: the file is empty");
  check_refused("a.csv", utf16(u"text,label\n", false), "line 1: a NUL byte");
  check_refused("a.csv", utf16(u"\uFEFFtext,label\n", false) + 'a', "it starts as UTF-16LE");
  check_refused("a.csv", "{\"text\": \"a\", \"label\": 1}\n", "it looks like JSON Lines");
  check_refused("a.xlsx", "PK\3\4\24\0"s, "it is an xlsx workbook");
  check_refused("a.pq", "PAR1\25\4\0"s, "it is a Parquet file");
  check_refused("a.csv.gz", "\x1F\x8B\10", "it is compressed with gzip");
  CHECK(refusal("a.csv", "text,label\n", text_and_label, {.max_bytes = 10}) ==
        "a.csv: its 11 bytes exceed the limit of 10");

  const ScratchFolder folder;
  CHECK_THROWS_WITH(rt::data::read_table(folder / "absent.csv", text_and_label),
                    doctest::Contains("absent.csv: No such file"));
  CHECK_THROWS_WITH(rt::data::read_table(folder / "", text_and_label),
                    doctest::Contains("Is a directory"));
}

TEST_CASE("read_table reads JSON Lines") {
  const std::string file =
      "\uFEFF{\"text\": \"caf\\u00e9\\n\", \"label\": 3, \"extra\": [null]}\r\n\r\n"
      R"({"label": 3.0, "Text": ""}
         {"text": 0.1, "label": true}
         {"text": 1e5, "label": -0.0}
         {"text": 9007199254740993, "label": "3.0"})";
  for (const char* name : {"a.jsonl", "a.NDJSON", "a.Json"}) {
    const rt::data::Table table = read(name, file);
    CHECK(table.columns == Columns{{"café\n", "", "0.1", "100000", "9007199254740993"},
                                   {"3", "3", "true", "0", "3.0"}});
    CHECK(table.lines == Lines{1, 3, 4, 5, 6});
  }

  const auto check = [](const std::string& row, const std::string& cause) {
    check_refused("a.jsonl", "{\"text\": 1, \"label\": 2}\n" + row, "line 2: " + cause);
  };
  check(R"({"text": null, "label": 1})", "'text' is null");
  check(R"({"text": "a", "label": [1]})", "'label' is an array");
  check(R"({"text": {}, "label": 1})", "'text' is an object");
  check(R"({"text": "a", "y": 1})", "no key 'label'; the keys are 'text', 'y'");
  check(R"({"text": "a", "lab)", "not valid JSON");
  check("{\"a\":" + std::string(1000, '['), "the JSON nests deeper");
  check("a,b", "it holds 'a,b'");
  check_refused("a.jsonl", "[\n{\"text\": 1}\n]", "line 1: a JSON array");
  check_refused("a.json", "{\n\"text\": 1\n}", "line 1: an object is spread over several lines");
}

TEST_CASE("a JSON array gives the cells that its rows give as JSON Lines") {
  const Strings rows{R"({"text": "a \"}], {\\", "label": 3.0, "more": {"b": [{}, "]"]}})",
                     R"({"Label": true, "text": "caf\u00e9\n"})"};
  const Columns expected = read("a.json", rows[0] + '\n' + rows[1]).columns;
  REQUIRE(expected == Columns{{"a \"}], {\\", "café\n"}, {"3", "true"}});
  const auto check = [&](const std::string& name, const std::string& bytes, const Lines& lines) {
    CAPTURE(bytes);
    const rt::data::Table table = read(name, bytes);
    CHECK(table.columns == expected);
    CHECK(table.lines == lines);
  };
  check("a.json", '[' + rows[0] + ',' + rows[1] + ']', {1, 1});
  check("a.JSON", "\xEF\xBB\xBF[\r\n" + rows[0] + ",\r\n" + rows[1] + "\r\n]\r\n", {2, 3});
  check("a.json", "\n [\n\t{\n" + rows[0].substr(1) + "\n,\n\n" + rows[1] + " ]\n\n", {3, 7});
  CHECK(read("a.json", utf16(u"\uFEFF[{\"text\": \"é\", \"label\": 1}]", false)).columns ==
        Columns{{"é"}, {"1"}});
}

TEST_CASE("an error in a JSON array names the line of its row") {
  const std::string start = "[\n{\"text\": 1,\n \"label\": 2}";
  const auto check = [&](const std::string& rest, const std::string& cause) {
    check_refused("a.json", start + rest, cause);
  };
  check(",\n{\"text\": 1,\n\"label\": null}]", "line 4: 'label' is null");
  check(",\n{\"text\": 1}]", "line 4: no key 'label'");
  check(",\n{\"text\": 1,\n\"label\" 2}]", "line 4: in the row that starts here: not valid JSON");
  check(",\n{\"text\": \"a\\", "line 4: not valid JSON");
  check(",\n{\"a\":" + std::string(1000, '['), "line 4: the JSON nests deeper");
  check(",\n[1, 2]]", "line 4: expected a row, which is an object in braces, but found '[1, 2]]'");
  check(",\n]", "line 4: expected a row");
  check("\n{}]", "line 4: expected ',' or ']' after the row, but found '{}]'");
  check("\n\n", "line 3: expected ',' or ']' after the row, but the file ends");
  check("]\n[]", "line 4: expected the end of the file after the array");
  check_refused("a.json", "[", "line 1: expected a row");
  check_refused("a.json", " [\n]\n", "no rows: the array is empty");
  CHECK_THROWS_AS(read("a.json", "[{}]"), rt::data::MissingColumn);
}

TEST_CASE("random tables read back as written, or are refused as ambiguous") {
  std::mt19937 random(5);
  const Strings pieces{"a", "b c", "é", "😀", ",", ";", "|", "\t", "\n", "\"", "\"", " "};
  int ambiguous = 0;
  for (int trial = 0; trial < 600; ++trial) {
    const char separator = ",;\t|"[random() % 4];
    const bool either_way = separator == '\t' || separator == '|';
    const bool literal = either_way && random() % 2 == 0;
    const std::string line_end = Strings{"\n", "\r\n", "\r"}[random() % 3];
    const std::string breaks{separator, '\n'};
    std::string file = "text"s + separator + "label" + separator + "id" + line_end;
    Columns columns(2);
    Lines lines;
    rt::Index line = 2;
    for (auto rows = 1 + random() % 6; rows > 0; --rows, ++line) {
      lines.push_back(line);
      for (Strings& column : columns) {
        std::string& cell = column.emplace_back();
        for (auto length = random() % 5; length > 0; --length) {
          const std::string& piece = pieces[random() % pieces.size()];
          if (!literal || piece.find_first_of(breaks) == std::string::npos) cell += piece;
        }
        // Only this spelling of quotes as text cannot be told from a writer's doubled quotes.
        if (literal && cell.find("\"\"") != std::string::npos) cell = "\"a\"";
        const bool quoted = !literal && cell.find_first_of(breaks + '"') != std::string::npos;
        if (quoted) file += '"';
        for (const char c : cell) {
          file += c == '\n' ? line_end : std::string(quoted && c == '"' ? 2 : 1, c);
        }
        if (quoted) file += '"';
        file += separator;
        line += std::ranges::count(cell, '\n');
      }
      file += std::to_string(rows) + line_end;
    }
    CAPTURE(file);
    const Quoting quoting = literal ? Quoting::literal : Quoting::quoted;
    const rt::data::Table table = read("a.csv", file, text_and_label, {.quoting = quoting});
    REQUIRE(table.columns == columns);
    REQUIRE(table.lines == lines);
    if (either_way && refusal("a.csv", file).find("ambiguous") != std::string::npos) {
      ++ambiguous;
    } else {
      REQUIRE(read("a.csv", file).columns == columns);
    }
  }
  CHECK(ambiguous < 30);
}

TEST_CASE("a damaged table gives rows or an Error") {
  std::mt19937 random(6);
  const std::string bytes = "\"\",;\t\n\r {}[]\\\xC3\xFF\0a"s;
  const Strings files{"text,label\n\"a,\"\"é\",x\nb,y\n", "text\tlabel\n\"a\"\" b\"\tx\nc\ty\n",
                      "{\"text\":\"é\",\"label\":1.0}\n{\"text\":2,\"label\":true}"};
  int accepted = 0;
  for (int trial = 0; trial < 600; ++trial) {
    std::string file = files[trial % 3];
    const std::size_t place = random() % file.size();
    file[place] = bytes[random() % bytes.size()];
    if (trial % 4 == 0) file.resize(random() % file.size());
    const std::string name = trial % 3 == 2 ? "a.jsonl" : "a.tsv";
    const std::string message = refusal(name, file);
    accepted += message == "nothing was thrown";
    CHECK((message == "nothing was thrown" || message.starts_with(name + ": ")));
  }
  CHECK(accepted > 0);
}

TEST_CASE("read_table reads Banking77" *
          doctest::skip(std::getenv("RETAPE_TEST_DATA") == nullptr)) {
  // The counts are those of Python's csv module.
  const auto check = [](const std::string& name, rt::Index rows, std::size_t text_bytes) {
    const rt::data::Table table = rt::data::read_table(
        std::getenv("RETAPE_TEST_DATA") + ("/banking77/" + name), {"text", "category"});
    CHECK(table.size() == rows);
    std::size_t bytes = 0;
    for (const std::string& text : table.columns[0]) bytes += text.size();
    CHECK(bytes == text_bytes);
    CHECK(std::set(table.columns[1].begin(), table.columns[1].end()).size() == 77);
  };
  check("train.csv", 10'003, 594'992);
  check("test.csv", 3'080, 167'050);
}

TEST_CASE("parse_number reads numbers as spreadsheets write them") {
  using rt::data::parse_number;
  for (const char* cell :
       {"0.8", " 0,8 ", "8e-1", "8,0E-01", "80%", "80,0\u00A0%", "+.8", "0,800"}) {
    CAPTURE(cell);
    CHECK(parse_number(cell) == 0.8);
  }
  CHECK(parse_number("33.3%") == 0.333);
  CHECK(parse_number("\u22121,25") == -1.25);
  CHECK(parse_number("1.250") == 1.25);
  for (const char* cell : {"", " ", "%", "-", "nan", "inf", "-Infinity", "1e999", "0x10", "1 2",
                           "0.8x", "+-1", "1,250", "-1,250", "1,2,3", "1,234.5", "8%%", "1\x80"}) {
    CAPTURE(cell);
    CHECK(!parse_number(cell).has_value());
  }
}

TEST_CASE("read_lines decodes like read_table, and drops blank lines") {
  const ScratchFolder folder;
  const std::string path = folder / "a.txt";
  for (const std::string& bytes : {" = é = \n \n\n\"b\",\tc\u00A0"s,
                                   utf16(u"\uFEFF = é =\r\n\u3000\r\n\"b\",\tc\r\n", false)}) {
    write_file(path, bytes);
    CHECK(rt::data::read_lines(path) == Strings{" = é =", "\"b\",\tc"});
  }
  CHECK_THROWS_WITH(rt::data::read_lines(path, {.max_bytes = 4}), doctest::Contains("limit of 4"));
  write_file(path, "a\n\n\xFF");
  CHECK_THROWS_WITH(rt::data::read_lines(path),
                    doctest::Contains("a.txt: line 3: not valid UTF-8"));
  write_file(path, "\n \n");
  CHECK_THROWS_WITH(rt::data::read_lines(path), doctest::Contains("a.txt: there is no text"));
}

}  // namespace table_test
}  // namespace
