// HTTP requests through libcurl.
#pragma once

#include <curl/curl.h>

#include <array>
#include <cstddef>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "retape/core/error.hpp"
#include "retape/io/hub/environment.hpp"

namespace retape::detail::hub {

/// The error for a fault that may pass: no connection, a broken one, or an overloaded server.
class Unreachable : public Error {
 public:
  using Error::Error;
};

struct Response {
  long status = 0;
  std::map<std::string, std::string> headers;  ///< the names are in lower case
  std::string redirect;                        ///< a whole URL, or empty

  std::string header(const std::string& name) const {
    return headers.contains(name) ? headers.at(name) : "";
  }
};

class Http {
 public:
  using Sink = std::function<void(std::string_view)>;

  Http() {
    static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
    if (started == CURLE_OK) curl_.reset(curl_easy_init());
    if (!curl_) throw Error("libcurl could not start");
  }

  /// Makes one request, and follows no redirect. With a `sink` it is a GET, of which the sink gets
  /// the body if the status is 200. Without one it is a HEAD.
  Response request(const std::string& url, const std::string& token, const Sink& sink) {
    CURL* curl = curl_.get();
    Transfer transfer{curl, &sink, nullptr};
    std::array<char, CURL_ERROR_SIZE> cause{};
    curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "retape");
    curl_easy_setopt(curl, CURLOPT_NOBODY, sink ? 0L : 1L);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, 10L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME,
                     timeout_seconds(sink ? "HF_HUB_DOWNLOAD_TIMEOUT" : "HF_HUB_ETAG_TIMEOUT"));
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, cause.data());
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &receive);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
    if (!authorities_.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, authorities_.c_str());
    if (!token.empty()) {
      curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
      curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, token.c_str());
    }
    const CURLcode result = curl_easy_perform(curl);
    Response response = last_response();
    curl_easy_reset(curl);  // the next request keeps the connections, but not the token
    if (transfer.error) std::rethrow_exception(transfer.error);
    if (result != CURLE_OK) {
      throw Unreachable(cause[0] != '\0' ? cause.data() : curl_easy_strerror(result));
    }
    return response;
  }

  /// Escapes `text` as one segment of a URL's path.
  std::string escaped(const std::string& text) const {
    const std::unique_ptr<char, decltype(&curl_free)> result(
        curl_easy_escape(curl_.get(), text.data(), static_cast<int>(text.size())), &curl_free);
    if (!result) throw std::bad_alloc();
    return result.get();
  }

 private:
  struct Transfer {
    CURL* curl;
    const Sink* sink;
    std::exception_ptr error;
  };

  /// An exception must not pass through libcurl, so it waits in the `Transfer`.
  static std::size_t receive(char* bytes, std::size_t /*one*/, std::size_t count, void* state) {
    auto& transfer = *static_cast<Transfer*>(state);
    long status = 0;
    curl_easy_getinfo(transfer.curl, CURLINFO_RESPONSE_CODE, &status);
    try {
      if (status == 200) (*transfer.sink)({bytes, count});
      return count;
    } catch (...) {
      transfer.error = std::current_exception();
      return 0;
    }
  }

  Response last_response() const {
    Response response;
    curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &response.status);
    char* redirect = nullptr;
    curl_easy_getinfo(curl_.get(), CURLINFO_REDIRECT_URL, &redirect);
    if (redirect != nullptr) response.redirect = redirect;
    for (curl_header* header = nullptr;
         (header = curl_easy_nextheader(curl_.get(), CURLH_HEADER, -1, header)) != nullptr;) {
      std::string name = header->name;
      for (char& c : name) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
      response.headers[name] = header->value;
    }
    return response;
  }

  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl_{nullptr, &curl_easy_cleanup};
  std::string authorities_ = variable({"SSL_CERT_FILE"});  ///< huggingface_hub honours it too
};

}  // namespace retape::detail::hub
