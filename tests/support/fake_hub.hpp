// A stand-in for the Hugging Face hub, which has the one model org/model.
#pragma once

#include <nlohmann/json.hpp>
#include <openssl/evp.h>

#include <array>
#include <functional>
#include <map>
#include <span>
#include <string>

#include "support/loopback_server.hpp"

namespace retape::testing {

/// As on the real hub, weights redirect to a store on another server, and small files to another
/// path of the hub's own.
struct FakeHub {
  using Files = std::map<std::string, std::string>;

  static std::string etag_of(const std::string& name, const std::string& bytes) {
    const bool large = name.ends_with(".safetensors");
    const std::string text = large ? bytes : "blob " + std::to_string(bytes.size()) + '\0' + bytes;
    std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
    unsigned size = 0;
    EVP_Digest(text.data(), text.size(), digest.data(), &size, large ? EVP_sha256() : EVP_sha1(),
               nullptr);
    std::string digits;
    for (const unsigned byte : std::span(digest).first(size)) {
      digits += detail::join(std::hex, byte / 16, byte % 16);
    }
    return digits;
  }

  /// Makes a commit whose hash repeats `digit`, and moves the branch to it.
  std::string push(char digit, const Files& files, const std::string& branch = "main") {
    const std::string commit(40, digit);
    commits[commit] = files;
    return branches[branch] = commit;
  }

  HttpReply answer(const HttpRequest& request) const {
    HttpReply reply = usual_answer(request.path);
    if (fault) fault(request, reply);
    return reply;
  }

  HttpReply usual_answer(const std::string& path) const {
    if (const std::string api = "/api/models/org/model/revision/"; path.starts_with(api)) {
      const std::string revision = path.substr(api.size());
      const std::string commit = branches.contains(revision) ? branches.at(revision) : revision;
      if (!commits.contains(commit)) return {404, {{"X-Error-Code", "RevisionNotFound"}}};
      nlohmann::json info{{"sha", commit}, {"siblings", nlohmann::json::array()}};
      for (const auto& file : commits.at(commit)) {
        info["siblings"].push_back({{"rfilename", file.first}});
      }
      return {200, {}, info.dump()};
    }
    for (const auto& [commit, files] : commits) {
      for (const auto& [name, bytes] : files) {
        const std::string place = detail::join(commit, '/', name);
        if (!path.ends_with(place)) continue;
        const std::string etag = '"' + etag_of(name, bytes) + '"';
        if (path.starts_with("/small/")) return {200, {{"ETag", "W/" + etag}}, bytes};
        if (path.starts_with("/large/")) return {200, {{"ETag", "\"the store's own\""}}, bytes};
        HttpReply reply{307, {{"X-Repo-Commit", commit}, {"Location", "/small/" + place}}, "moved"};
        if (name.ends_with(".safetensors")) {
          reply.status = 302;
          reply.headers["Location"] = store.url() + "/large/" + place;
          reply.headers["X-Linked-Etag"] = etag;
          reply.headers["X-Linked-Size"] = std::to_string(bytes.size());
        }
        return reply;
      }
    }
    return {401, {{"X-Error-Message", "Invalid username or password."}}};
  }

  std::map<std::string, Files> commits;
  std::map<std::string, std::string> branches;                ///< their names are as a URL has them
  std::function<void(const HttpRequest&, HttpReply&)> fault;  ///< may change any reply
  LoopbackServer store{[this](const HttpRequest& request) { return answer(request); }};
  LoopbackServer server{[this](const HttpRequest& request) { return answer(request); }};
};

}  // namespace retape::testing
