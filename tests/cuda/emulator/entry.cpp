#include "entry.hpp"

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>

#include "asan.hpp"

namespace emulator {
namespace {

using namespace detail;

struct Faults {
  std::map<std::string, int, std::less<>> injected;
  std::string last_refusal;
};

[[gnu::destructor]] void write_counters() {
  const char* const path = std::getenv("RETAPE_EMULATOR_COUNTERS");
  if (path == nullptr) return;
  const Counters all = counters();
  std::ofstream(path, std::ios::app)
      << R"({"launches": )" << all.launches() << R"(, "drains": )" << all.drains << R"(, "plans": )"
      << all.library_plans << "}\n";
}

}  // namespace

int detail::setting(const char* name, int unset) {
  const char* const text = std::getenv(name);
  return text != nullptr ? std::stoi(text) : unset;
}

void set_dry(bool dry) {
  const std::scoped_lock lock(mutex());
  detail::dry() = dry;
}

void detail::fail(const char* format, ...) {
  std::fputs("CUDA emulator: ", stderr);
  std::va_list arguments;
  va_start(arguments, format);
  std::vfprintf(stderr, format, arguments);
  va_end(arguments);
  std::fputs("\n", stderr);
  __sanitizer_print_stack_trace();
  std::abort();
}

void detail::report(std::string_view function, const Refusal& refusal) {
  auto& message = immortal<Faults>().last_refusal;
  message = std::string(function) + ": " + refusal.reason;
  std::fprintf(stderr, "CUDA emulator refused %s\n", message.c_str());
}

std::string last_refusal() {
  const std::scoped_lock lock(mutex());
  return immortal<Faults>().last_refusal;
}

void fail_next(std::string_view function, int status) {
  const std::scoped_lock lock(mutex());
  immortal<Faults>().injected[std::string(function)] = status;
}

int take_failure(std::string_view function) {
  const std::scoped_lock lock(mutex());
  auto& injected = immortal<Faults>().injected;
  const auto found = injected.find(function);
  return found == injected.end() ? 0 : injected.extract(found).mapped();
}

Counters counters() {
  const std::scoped_lock lock(mutex());
  return tally();
}

void reset_counters() {
  const std::scoped_lock lock(mutex());
  tally() = {};
}

}  // namespace emulator
