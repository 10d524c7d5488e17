// Compares the op table with what PyTorch gave in tests/fixtures/make_ops.py.
#pragma once

#include <nlohmann/json.hpp>

#include <algorithm>
#include <fstream>
#include <string>
#include <vector>

#include "ops/outcome.hpp"

namespace op_tests {

template <class T>
void check_against_pytorch(const std::vector<op_table::Row<T>>& rows, double tolerance) {
  const auto references = nlohmann::json::parse(std::ifstream(RETAPE_FIXTURES "/ops.json"));
  REQUIRE(!references.empty());
  for (const nlohmann::json& reference : references) {
    const auto name = reference.at("name").get<std::string>();
    CAPTURE(name);
    const auto found = std::ranges::find(rows, name, &op_table::Row<T>::name);
    REQUIRE(found != rows.end());

    op_table::Row<T> row = *found;
    row.domain = {reference.at("low").get<double>(), reference.at("high").get<double>()};
    const auto shapes = op_table::parse_cases(reference.at("inputs").get<std::string>()).front();
    const Outcome expected{reference.at("shape").get<std::vector<rt::Index>>(),
                           reference.at("output").get<Values>(),
                           reference.at("gradients").get<std::vector<Values>>()};
    check_close(run(row.function, row.inputs(shapes)), expected, tolerance);
  }
}

}  // namespace op_tests
