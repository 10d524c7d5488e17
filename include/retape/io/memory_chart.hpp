// Draws a MemoryReport as an SVG picture. Needs nlohmann-json.
#pragma once

#include <filesystem>

#include "retape/autograd/diagnostics/memory_report.hpp"

namespace retape::io {

/// Draws memory over the report's step as an SVG, with recomputation in a colour of its own. Each
/// bar names its op when the pointer rests on it.
void write_memory_chart(const std::filesystem::path& path, const MemoryReport& report);

}  // namespace retape::io

#ifndef RETAPE_COMPILED
#include "retape/io/memory_chart.ipp"
#endif
