#pragma once

#include <algorithm>
#include <cstddef>
#include <iomanip>
#include <string>
#include <string_view>
#include <vector>

#include "retape/autograd/diagnostics/memory_report.hpp"

namespace retape {

RETAPE_INLINE double MemoryReport::cost(Pass pass) const {
  double total = 0;
  for (const Op& op : ops) total += op.pass == pass ? op.cost : 0;
  return total;
}

}  // namespace retape

namespace retape::detail {

/// Turns "blocks.3.mlp" into "blocks.*.mlp".
RETAPE_INLINE std::string without_numbers(std::string_view path) {
  std::string result;
  for (std::size_t first = 0; first < path.size();) {
    const std::size_t end = std::min(path.find('.', first), path.size());
    const std::string_view part = path.substr(first, end - first);
    const bool number = !part.empty() && part.find_first_not_of("0123456789") == part.npos;
    result += join(first > 0 ? "." : "", number ? "*" : part);
    first = end + 1;
  }
  return result.empty() ? "(no module)" : result;
}

RETAPE_INLINE void print_kinds(std::ostream& out, const MemoryReport& report) {
  const auto row = [&](std::string_view kind, std::size_t bytes, const std::string& note = {}) {
    out << join(std::left, std::setw(32), kind, std::right, std::setw(11), readable_bytes(bytes),
                note, '\n');
  };
  row("parameters", report.parameter_bytes);
  row("their gradients", report.gradient_bytes);
  row("optimizer state", report.optimizer_bytes);
  row("activations, at their peak", report.peak_bytes,
      report.budget_bytes == no_limit ? "" : " of " + readable_bytes(report.budget_bytes));
  row("  in backward", report.backward_bytes,
      ", planned " + readable_bytes(report.planned_backward_bytes));
  row("    values", report.planned_backward_bytes - report.working_bytes);
  row("    gradients and scratch", report.working_bytes);
}

RETAPE_INLINE void print_modules(std::ostream& out, const MemoryReport& report) {
  std::vector<MemoryReport::Module> rows;
  MemoryReport::Module total{"all"};
  std::size_t width = 30;
  for (const MemoryReport::Module& module : report.modules) {
    const std::string name = without_numbers(module.name);
    auto row = std::ranges::find(rows, name, &MemoryReport::Module::name);
    if (row == rows.end()) row = rows.insert(row, {name});
    for (MemoryReport::Module* sum : {&*row, &total}) {
      sum->saved_bytes += module.saved_bytes;
      sum->kept_bytes += module.kept_bytes;
      sum->recomputed_bytes += module.recomputed_bytes;
    }
    width = std::max(width, name.size());
  }
  rows.push_back(total);
  const auto print = [&](std::string_view name, const auto&... cells) {
    out << join(std::left, std::setw(static_cast<int>(width)), name, join(std::setw(13), cells)...,
                '\n');
  };
  print("module", "saved", "kept", "recomputed");
  for (const MemoryReport::Module& row : rows) {
    print(row.name, readable_bytes(row.saved_bytes), readable_bytes(row.kept_bytes),
          readable_bytes(row.recomputed_bytes));
  }
}

}  // namespace retape::detail

namespace retape {

RETAPE_INLINE std::ostream& operator<<(std::ostream& out, const MemoryReport& report) {
  if (report.ops.empty()) return out << "no backward pass has run under this budget\n";
  if (report.plan) out << *report.plan << '\n';
  detail::print_kinds(out, report);
  out << '\n';
  detail::print_modules(out, report);
  const double forward = report.cost(MemoryReport::Pass::forward);
  if (forward == 0) return out;
  return out << detail::join("\nrecomputation costs ", std::fixed, std::setprecision(0),
                             100 * report.cost(MemoryReport::Pass::recompute) / forward,
                             "% of forward\n");
}

}  // namespace retape
