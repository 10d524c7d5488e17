#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <iostream>

int main(int argc, char** argv) {
  // doctest only counts the cases marked doctest::skip(...); test.sh shows these lines.
  for (const auto& test : doctest::detail::getRegisteredTests()) {
    if (test.m_skip) std::cout << "Skipped: " << test.m_name << '\n';
  }
  return doctest::Context(argc, argv).run();
}
