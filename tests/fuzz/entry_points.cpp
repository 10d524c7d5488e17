// Joins a target to libFuzzer.
#include <cstddef>
#include <cstdint>
#include <cstdlib>

#include "fuzz/target.hpp"

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const char* corpus = std::getenv("RETAPE_FUZZ_CORPUS");
  if (corpus == nullptr) return 0;
  for (int number = 0; const std::string& seed : fuzz::seeds()) {
    retape::testing::write_file(retape::detail::join(corpus, "/seed-", number++), seed);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) try {
  fuzz::run({reinterpret_cast<const char*>(data), size});
  return 0;
} catch (const retape::Error&) {
  return 0;
}
