// The emulated device: an sm_90 with few multiprocessors, so that persistent grids stay small.
#pragma once

namespace emulator::detail::limits {

inline constexpr int devices = 8;
inline constexpr int capability_major = 9;
inline constexpr int multiprocessors = 2;  ///< unless RETAPE_EMULATOR_SMS says otherwise
inline constexpr int threads_per_multiprocessor = 2048;
inline constexpr int blocks_per_multiprocessor = 32;
inline constexpr int warp_lanes = 32;
inline constexpr int block_threads = 1024;
inline constexpr int block_z = 64;
inline constexpr int grid_x = 0x7fffffff;
inline constexpr int grid_y_and_z = 65535;
inline constexpr int shared_bytes = 48 << 10;
inline constexpr int argument_bytes = 4096;
inline constexpr int allocation_alignment = 256;
inline constexpr int greatest_priority = -5;

/// Fills memory that nobody has written: NaN in every floating-point type.
inline constexpr int poison = 0xFF;

}  // namespace emulator::detail::limits
