// Writes a Trace in the JSON format that Perfetto and chrome://tracing open. Needs nlohmann-json.
#pragma once

#include <filesystem>

#include "retape/autograd/diagnostics/trace.hpp"
#include "retape/dist/collectives.hpp"

namespace retape::io {

/// Every rank must call this. Rank 0 writes one file, with each rank's trace as a process.
void write_chrome_trace(const std::filesystem::path& path, const Trace& trace,
                        const dist::World& world);

}  // namespace retape::io

#ifndef RETAPE_COMPILED
#include "retape/io/chrome_trace.ipp"
#endif
