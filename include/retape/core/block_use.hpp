// Tells the pager how long the addresses of blocks are in use, and whether they are written to.
//
// A block that `Storage::data` has given out stays where it is until the thread's next *safe
// point*. The end of every op is one, and so is `safe_point()`. Code that takes an address must not
// keep it across either.
#pragma once

#include <cstdint>

namespace retape::detail {

/// Which blocks the thread may write to. Any such block counts as changed once it is touched.
enum class Writes : std::uint8_t { anything, no_inputs, nothing };

struct BlockUse {
  std::uint64_t epoch = 1;  ///< counts the safe points
  int depth = 0;            ///< of nested UsingBlocks
  Writes writes = Writes::anything;
};

inline thread_local BlockUse block_use;

/// Says that the thread has no address of a block left. It does nothing inside a UsingBlocks.
inline void safe_point() {
  if (block_use.depth == 0) ++block_use.epoch;
}

/// While in scope there is no safe point, and its end is one.
class [[nodiscard]] UsingBlocks {
 public:
  explicit UsingBlocks(Writes writes) : outer_(block_use.writes) {
    ++block_use.depth;
    block_use.writes = writes;
  }
  UsingBlocks(const UsingBlocks&) = delete;
  UsingBlocks& operator=(const UsingBlocks&) = delete;
  ~UsingBlocks() {
    --block_use.depth;
    block_use.writes = outer_;
    safe_point();
  }

 private:
  Writes outer_;
};

}  // namespace retape::detail
