// --quoting, for the trainers that read tables.
#pragma once

#include <string>

#include <retape/data/table.hpp>

#include "program.hpp"

namespace trainer {

inline void add_quoting_flag(CLI::App& app, std::string& quoting) {
  app.add_option("--quoting", quoting, "What a double quote means in a table")
      ->check(CLI::IsMember({"automatic", "quoted", "literal"}));
}

inline rt::data::TableOptions table_options(const std::string& quoting) {
  if (quoting == "quoted") return {.quoting = rt::data::Quoting::quoted};
  if (quoting == "literal") return {.quoting = rt::data::Quoting::literal};
  return {};
}

}  // namespace trainer
