// The Parquet fixtures, and whether this build can read them.
#pragma once

#include <string>

namespace retape::testing {

#ifdef RETAPE_USE_PARQUET
inline constexpr bool has_parquet = true;
#else
inline constexpr bool has_parquet = false;
#endif

inline std::string parquet_fixture(const std::string& name) {
  return RETAPE_FIXTURES "/parquet/" + name + ".parquet";
}

}  // namespace retape::testing
