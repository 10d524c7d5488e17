// The input is a pattern.
#include <retape/data/brace_pattern.hpp>
#include <retape/data/shard/braces.hpp>

#include "fuzz/target.hpp"

std::vector<std::string> fuzz::seeds() {
  return {"data/{a,b}-{000..127}.tar", "{x,}{9..10}::{y}", "{0..1023}{0000..1023}",
          "{9223372036854775806..9223372036854775807}"};
}

void fuzz::run(std::string_view input) {
  const auto [count, most_bytes] = retape::detail::measure_braces(input);
  if (count > 2000) return;  // a million names take seconds, and reach no other code
  const std::vector<std::string> names = retape::data::expand_braces(input);
  retape::Index bytes = 0;
  for (const std::string& name : names) bytes += std::ssize(name);
  expect(std::ssize(names) == count && bytes <= most_bytes, "names within what was measured");
  if (input.find_first_of("{:") == std::string_view::npos) expect(names[0] == input, "no change");
}
