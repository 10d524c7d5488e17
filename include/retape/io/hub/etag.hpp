// Checks a file against the hash that the hub gives as its etag.
#pragma once

#include <openssl/evp.h>

#include <array>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include "retape/core/error.hpp"
#include "retape/io/files/mapped_file.hpp"

namespace retape::detail::hub {

/// It reads in chunks, so that a large file does not count in the resident memory.
inline bool has_etag(const std::filesystem::path& path, const std::string& etag) {
  const MappedFile file(path, "checksum");
  const bool of_git = etag.size() == 40;
  const std::string prefix = of_git ? "blob " + std::to_string(file.text().size()) + '\0' : "";
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> hash(EVP_MD_CTX_new(),
                                                                     &EVP_MD_CTX_free);
  const auto check = [](int status) { require(status == 1, "checksum", "OpenSSL cannot hash"); };
  check(hash ? EVP_DigestInit(hash.get(), of_git ? EVP_sha1() : EVP_sha256()) : 0);
  check(EVP_DigestUpdate(hash.get(), prefix.data(), prefix.size()));
  file.read_in_chunks(file.bytes(), [&](std::span<const std::byte> chunk) {
    check(EVP_DigestUpdate(hash.get(), chunk.data(), chunk.size()));
  });
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  check(EVP_DigestFinal(hash.get(), digest.data(), &size));
  std::string digits;
  for (const unsigned byte : std::span(digest).first(size)) {
    for (const unsigned digit : {byte / 16, byte % 16}) digits += "0123456789abcdef"[digit];
  }
  return digits == etag;
}

}  // namespace retape::detail::hub
