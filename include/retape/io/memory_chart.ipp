#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <filesystem>
#include <iomanip>
#include <sstream>
#include <string>
#include <string_view>
#include <utility>

#include "retape/autograd/diagnostics/memory_report.hpp"
#include "retape/io/files/durable_file.hpp"
#include "retape/io/memory_chart.hpp"
#include "retape/io/xml_text.hpp"

namespace retape {

namespace detail {

class MemoryChart {
 public:
  explicit MemoryChart(const MemoryReport& report)
      : report_(&report),
        // A budget far above the peak would flatten the picture.
        shows_budget_(report.budget_bytes / 2 <= report.peak_bytes),
        top_bytes_(std::max(
            {shows_budget_ ? report.budget_bytes : 0, report.peak_bytes, std::size_t{1}})) {
    svg_ << std::fixed << std::setprecision(2);
    svg_ << R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 900 )" << bottom() << R"(" )"
         << R"(font-family="sans-serif" font-size="13">)" << '\n'
         << R"(<rect width="900" height=")" << bottom() << R"(" fill="white"/>)" << '\n';
    label(left, 22, "start", "Memory over one step, at most " + readable_bytes(report.peak_bytes));
    draw_grid();
    draw_ops();
    draw_budget();
    draw_legend();
    if (report.plan) draw_plan(*report.plan);
    svg_ << "</svg>\n";
  }

  std::string text() const { return svg_.str(); }

 private:
  static constexpr double left = 90, width = 790, top = 56, height = 284;
  /// Ops that are narrower than this share a bar, which bounds the size of the file.
  static constexpr double narrowest = 0.5;
  static constexpr std::array<std::string_view, 3> passes{"forward", "recompute", "backward"};
  static constexpr std::array<std::string_view, 3> colours{"#4477aa", "#ee7733", "#bbbbbb"};

  int bottom() const { return report_->plan ? 550 : 380; }

  double y_of(std::size_t bytes) const {
    return top + height * (1 - static_cast<double>(bytes) / static_cast<double>(top_bytes_));
  }

  void label(double x, double y, std::string_view anchor, const std::string& content) {
    svg_ << "<text x=\"" << x << "\" y=\"" << y << "\" text-anchor=\"" << anchor << "\">"
         << io::xml_text(content) << "</text>\n";
  }

  void rule(double y, std::string_view style) {
    svg_ << "<path d=\"M" << left << ' ' << y << 'h' << width << "\" " << style << "/>\n";
  }

  void draw_grid() {
    for (std::size_t quarter = 0; quarter <= 4; ++quarter) {
      const std::size_t bytes = top_bytes_ * quarter / 4;
      rule(y_of(bytes), R"(stroke="#eeeeee")");
      label(left - 8, y_of(bytes) + 4, "end", readable_bytes(bytes));
    }
    label(left + width / 2, top + height + 26, "middle", "ops in order, as wide as their cost");
  }

  void draw_ops() {
    double total = 0;
    for (const MemoryReport::Op& op : report_->ops) total += op.cost;
    double start = left;
    double end = left;
    const MemoryReport::Op* costliest = nullptr;
    std::size_t bytes = 0;
    for (const MemoryReport::Op& op : report_->ops) {
      end += total > 0 ? width * op.cost / total : 0;
      bytes = std::max(bytes, op.peak_bytes);
      if (costliest == nullptr || op.cost > costliest->cost) costliest = &op;
      if (end - start < narrowest && &op != &report_->ops.back()) continue;
      draw_bar(start, end, bytes, *costliest);
      start = end;
      costliest = nullptr;
      bytes = 0;
    }
  }

  void draw_bar(double start, double end, std::size_t bytes, const MemoryReport::Op& op) {
    const auto pass = static_cast<std::size_t>(op.pass);
    const std::string place = op.module.empty() ? "" : " (" + op.module + ")";
    svg_ << "<rect x=\"" << start << "\" y=\"" << y_of(bytes) << "\" width=\"" << end - start
         << "\" height=\"" << top + height - y_of(bytes) << "\" fill=\"" << colours[pass]
         << R"(" shape-rendering="crispEdges"><title>)"
         << io::xml_text(join(passes[pass], ' ', op.name, place, ": ", readable_bytes(bytes)))
         << "</title></rect>\n";
  }

  void draw_budget() {
    if (!shows_budget_) return;
    rule(y_of(report_->budget_bytes), R"(stroke="#cc3311" stroke-dasharray="6 4")");
    label(left + width, y_of(report_->budget_bytes) - 6, "end",
          "budget " + readable_bytes(report_->budget_bytes));
  }

  /// Each kind of memory gets a bar, with what is offloaded in a lighter shade.
  void draw_plan(const MemoryPlan& plan) {
    using Share = MemoryPlan::Share;
    const std::array<std::pair<const char*, Share>, 6> rows{
        {{"weights that train", plan.weights},
         {"frozen weights", plan.frozen_weights},
         {"gradients", plan.gradients},
         {"optimizer state", plan.optimizer_state},
         {"activations", plan.activations},
         {"all else", {plan.overhead_bytes + plan.window_bytes}}}};
    std::size_t most = plan.limit_bytes;
    for (const auto& [name, share] : rows)
      most = std::max(most, share.kept_bytes + share.offloaded_bytes);
    double y = 404;
    label(left, y, "start",
          join("Within ", readable_bytes(plan.limit_bytes), "; a step writes ",
               readable_bytes(plan.written_bytes()), " to ", plan.tier));
    for (const auto& [name, share] : rows) {
      y += 22;
      double x = left + 120;
      label(x - 8, y, "end", name);
      for (const auto& [bytes, colour] :
           {std::pair{share.kept_bytes, "#4477aa"}, std::pair{share.offloaded_bytes, "#bbccee"}}) {
        const double length = 400 * static_cast<double>(bytes) / static_cast<double>(most);
        svg_ << "<rect x=\"" << x << "\" y=\"" << y - 12 << "\" width=\"" << length
             << R"(" height="15" fill=")" << colour << "\"/>\n";
        x += length;
      }
      label(x + 8, y, "start",
            join(readable_bytes(share.kept_bytes), " in memory",
                 share.offloaded_bytes > 0
                     ? join(", ", readable_bytes(share.offloaded_bytes), " offloaded")
                     : ""));
    }
  }

  void draw_legend() {
    for (std::size_t pass = 0; pass < passes.size(); ++pass) {
      const double x = 570 + 110 * static_cast<double>(pass);
      svg_ << "<rect x=\"" << x << R"(" y="11" width="12" height="12" fill=")" << colours[pass]
           << "\"/>\n";
      label(x + 17, 22, "start", std::string(passes[pass]));
    }
  }

  const MemoryReport* report_;
  bool shows_budget_;
  std::size_t top_bytes_;
  std::ostringstream svg_;
};

}  // namespace detail

namespace io {

RETAPE_INLINE void write_memory_chart(const std::filesystem::path& path,
                                      const MemoryReport& report) {
  require(!report.ops.empty(), "write_memory_chart", "no backward pass has run under the budget");
  detail::write_file_durably(path, detail::MemoryChart(report).text());
}

}  // namespace io
}  // namespace retape
