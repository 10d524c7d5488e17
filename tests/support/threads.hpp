#pragma once

#include <retape/cpu/threads.hpp>

namespace retape::testing {

class ScopedThreads {
 public:
  explicit ScopedThreads(int count) { retape::set_num_threads(count); }
  ScopedThreads(const ScopedThreads&) = delete;
  ScopedThreads& operator=(const ScopedThreads&) = delete;
  ~ScopedThreads() { retape::set_num_threads(before_); }

 private:
  int before_ = retape::get_num_threads();
};

}  // namespace retape::testing
