// The trainers on a table that Hugging Face's `datasets` wrote.
#include "support/parquet.hpp"

#include <doctest/doctest.h>

#include <string>

#include "examples/lm_workspace.hpp"
#include "examples/text_workspace.hpp"

namespace trainer_parquet_test {

using namespace retape::testing;

TEST_CASE_FIXTURE(TextWorkspace, "train_bert reads Parquet" * doctest::skip(!has_parquet)) {
  write("a.parquet", read_file(parquet_fixture("hub")));
  write("a.jsonl", R"({"text":"the cat","label":"pets","tokens":["the","cat"],"tags":["O","B-pet"]}
{"text":"the card","label":"bank","tokens":["the","card"],"tags":["O","B-bank"]})");
  for (const std::string task : {"", "--task tokens "}) {
    const std::string flags = model + task + "--epochs 2 --batch-size 2 ";
    const auto expected = predict(flags + "--train-data a.jsonl --predict a.jsonl");
    REQUIRE(expected.size() == 2);
    CHECK(predict(flags + "--train-data a.parquet --predict a.parquet") == expected);
  }
}

TEST_CASE_FIXTURE(LmWorkspace, "train_lm reads Parquet" * doctest::skip(!has_parquet)) {
  write("shards/a.parquet", read_file(parquet_fixture("hub")));
  write("a.csv", "text\nthe cat\nthe card\n");
  const std::string flags = model + "--epochs 2 --batch-size 1 --train-data ";
  const Run expected = run(flags + "a.csv");
  CHECK(run(flags + "shards/a.parquet")["loss"] == expected["loss"]);
  check_fails(flags + "shards", "it is a folder of Parquet shards");
}

}  // namespace trainer_parquet_test
