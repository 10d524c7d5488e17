// Numbers of bytes, as literals and as text.
#pragma once

#include <cstddef>
#include <string>

#include "retape/core/error.hpp"

namespace retape {

inline namespace literals {
/// Numbers of bytes, in powers of 1024: `512_MiB`.
constexpr std::size_t operator""_KiB(unsigned long long count) { return count << 10U; }
constexpr std::size_t operator""_MiB(unsigned long long count) { return count << 20U; }
constexpr std::size_t operator""_GiB(unsigned long long count) { return count << 30U; }
}  // namespace literals

namespace detail {

/// "640 B", "1.5 MiB".
std::string readable_bytes(std::size_t bytes);

}  // namespace detail
}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/core/bytes.ipp"
#endif
