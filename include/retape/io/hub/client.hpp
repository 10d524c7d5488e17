// The hub's protocol for one model: its list of files, each file's hash, and each file's bytes.
#pragma once

#include <nlohmann/json.hpp>

#include <charconv>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "retape/core/error.hpp"
#include "retape/io/hub/environment.hpp"
#include "retape/io/hub/http.hpp"
#include "retape/io/hub/names.hpp"

namespace retape::detail::hub {

/// The error for a revision that the hub does not have, for which the cache must not stand in.
class UnknownRevision : public Error {
 public:
  using Error::Error;
};

struct Listing {
  std::string commit;
  std::set<std::string> files;
};

struct RemoteFile {
  std::string url;
  std::string etag;
  std::optional<std::uint64_t> size;
};

class Client {
 public:
  Client(std::string name, std::string revision)
      : name_(std::move(name)), revision_(std::move(revision)) {}

  Listing list() {
    std::string body;
    get(join(endpoint_, "/api/models/", name_, "/revision/", http_.escaped(revision_)),
        [&](std::string_view bytes) {
          body += bytes;
          if (body.size() > (64U << 20U)) throw Error("the hub's list of files has no end");
        });
    Listing listing;
    try {
      const auto info = nlohmann::json::parse(body);
      listing.commit = info.at("sha").get<std::string>();
      for (const auto& file : info.at("siblings")) {
        listing.files.insert(file.at("rfilename").get<std::string>());
      }
    } catch (const nlohmann::json::exception&) {
      throw Error("the hub's answer is not a list of files; check HF_ENDPOINT and any proxy");
    }
    if (!is_commit(listing.commit) || (is_commit(revision_) && listing.commit != revision_)) {
      throw Error(join("the hub gives ", shown(listing.commit), " as the commit of ", revision_));
    }
    return listing;
  }

  /// The hub redirects a large file to a store whose own etag is not the file's hash. The hash is
  /// then among the headers of the redirect.
  RemoteFile describe(const std::string& commit, const std::string& file) {
    RemoteFile remote{join(endpoint_, '/', name_, "/resolve/", commit), "", std::nullopt};
    for (const auto& part : std::filesystem::path(file)) remote.url += '/' + http_.escaped(part);
    std::string size;
    follow(remote.url, nullptr, [&](const Response& response) {
      const std::string served = response.header("x-repo-commit");
      if (!served.empty() && served != commit) {
        throw Error(join("the hub serves it from the commit ", shown(served), ", not ", commit));
      }
      const bool last = response.redirect.empty();
      if (remote.etag.empty()) remote.etag = response.header("x-linked-etag");
      if (remote.etag.empty() && last) remote.etag = response.header("etag");
      if (size.empty()) size = response.header("x-linked-size");
      if (size.empty() && last) size = response.header("content-length");
      return remote.etag.empty() || is_on_hub(response.redirect);
    });
    if (remote.etag.starts_with("W/")) remote.etag.erase(0, 2);
    std::erase(remote.etag, '"');
    if (!is_etag(remote.etag)) {
      throw Error(join("its etag is ", shown(remote.etag), ", which is no hash to check it by"));
    }
    std::uint64_t bytes = 0;
    if (std::from_chars(size.data(), size.data() + size.size(), bytes).ec == std::errc()) {
      remote.size = bytes;
    }
    return remote;
  }

  void get(const std::string& url, const Http::Sink& sink) {
    follow(url, sink, [](const Response&) { return true; });
  }

 private:
  /// The scheme, the host and the port must all be the endpoint's.
  bool is_on_hub(const std::string& url) const {
    return url.starts_with(endpoint_.substr(0, endpoint_.find('/', endpoint_.find("//") + 2)) +
                           '/');
  }

  /// Follows redirects while `goes_on` says so. Only the hub itself gets the token.
  void follow(std::string url, const Http::Sink& sink,
              const std::function<bool(const Response&)>& goes_on) {
    for (int hop = 0; hop < 10; ++hop) {
      const Response response = http_.request(url, is_on_hub(url) ? token_ : "", sink);
      if (response.status != 200 && response.redirect.empty()) refuse(response, is_on_hub(url));
      if (!goes_on(response) || response.status == 200) return;
      url = response.redirect;
    }
    throw Error("the hub redirects without end");
  }

  [[noreturn]] void refuse(const Response& response, bool by_hub) const {
    const std::string code = response.header("x-error-code");
    const std::string message = response.header("x-error-message");
    const std::string answer = join("HTTP ", response.status, message.empty() ? "" : ", ",
                                    message.empty() ? "" : shown(message));
    const char* advice = token_.empty() ? "set HF_TOKEN to a token that may read it"
                                        : "check that your token is valid and may read it";
    if (response.status >= 500 || response.status == 429) {
      throw Unreachable("the server is out of service: " + answer);
    }
    if (!by_hub) throw Error("the server to which the hub redirects answers " + answer);
    if (code == "RevisionNotFound") throw UnknownRevision("it has no revision " + shown(revision_));
    if (code == "GatedRepo") {
      throw Error(join("the model is gated; accept its terms on its page, and ", advice));
    }
    // The hub answers 401 for a model that does not exist, so as not to reveal the private ones.
    if (code != "EntryNotFound" && (response.status == 401 || response.status == 404)) {
      throw Error(join("the hub knows no such model (", answer, "); if it is private, ", advice));
    }
    throw Error("the hub answers " + answer);
  }

  std::string name_;
  std::string revision_;
  std::string endpoint_ = endpoint();
  std::string token_ = token();
  Http http_;
};

}  // namespace retape::detail::hub
