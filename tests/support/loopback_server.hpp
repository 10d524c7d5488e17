// A small HTTP server on 127.0.0.1, which answers one request at a time.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <functional>
#include <map>
#include <mutex>
#include <sstream>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "retape/core/error.hpp"

namespace retape::testing {

struct HttpRequest {
  std::string method;
  std::string path;
  std::string authorization;
};

struct HttpReply {
  int status = 200;
  std::map<std::string, std::string> headers{};  ///< Content-Length is the body's, if not here
  std::string body{};
};

class LoopbackServer {
 public:
  using Handler = std::function<HttpReply(const HttpRequest&)>;

  explicit LoopbackServer(Handler handler)
      : handler_(std::move(handler)), socket_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    sockaddr_in address{};
    address.sin_family = AF_INET;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    socklen_t size = sizeof address;
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    require(bind(socket_, generic, size) == 0 && listen(socket_, 32) == 0 &&
                getsockname(socket_, generic, &size) == 0,
            "LoopbackServer", "cannot listen");
    url_ = "http://127.0.0.1:" + std::to_string(ntohs(address.sin_port));
    thread_ = std::thread([this] {
      for (int peer = 0; (peer = accept4(socket_, nullptr, nullptr, SOCK_CLOEXEC)) >= 0;) {
        answer(peer);
        close(peer);
      }
    });
  }
  LoopbackServer(const LoopbackServer&) = delete;
  LoopbackServer& operator=(const LoopbackServer&) = delete;
  ~LoopbackServer() {
    stop();
    close(socket_);
  }

  const std::string& url() const { return url_; }

  /// From now on, connections are refused.
  void stop() {
    shutdown(socket_, SHUT_RDWR);
    if (thread_.joinable()) thread_.join();
  }

  /// Returns the requests since the last call.
  std::vector<HttpRequest> take_requests() {
    const std::lock_guard lock(mutex_);
    return std::exchange(requests_, {});
  }

 private:
  void answer(int peer) {
    std::string text;
    for (char c = 0; !text.ends_with("\r\n\r\n"); text += c) {
      if (read(peer, &c, 1) != 1) return;
    }
    HttpRequest request;
    std::istringstream lines(text);
    lines >> request.method >> request.path;
    for (std::string line; std::getline(lines, line, '\r');) {
      if (line.starts_with("\nAuthorization: ")) request.authorization = line.substr(16);
    }
    {
      const std::lock_guard lock(mutex_);
      requests_.push_back(request);
    }
    HttpReply reply = handler_(request);
    reply.headers.try_emplace("Content-Length", std::to_string(reply.body.size()));
    text = "HTTP/1.1 " + std::to_string(reply.status) + " Reply\r\nConnection: close\r\n";
    for (const auto& [name, value] : reply.headers) text += detail::join(name, ": ", value, "\r\n");
    text += "\r\n" + (request.method == "HEAD" ? "" : reply.body);
    send(peer, text.data(), text.size(), MSG_NOSIGNAL);
  }

  Handler handler_;
  int socket_;
  std::string url_;
  std::mutex mutex_;
  std::vector<HttpRequest> requests_;
  std::thread thread_;
};

}  // namespace retape::testing
