// Collects what the library writes to std::cerr.
#pragma once

#include <iostream>
#include <sstream>
#include <string>

namespace retape::testing {

class CapturedErrors {
 public:
  CapturedErrors() : usual_(std::cerr.rdbuf(captured_.rdbuf())) {}
  CapturedErrors(const CapturedErrors&) = delete;
  CapturedErrors& operator=(const CapturedErrors&) = delete;
  ~CapturedErrors() { std::cerr.rdbuf(usual_); }

  std::string text() const { return captured_.str(); }

 private:
  std::ostringstream captured_;
  std::streambuf* usual_;
};

}  // namespace retape::testing
