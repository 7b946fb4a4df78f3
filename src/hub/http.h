#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace nybble {

struct HttpResponse {
  enum class FailureKind : uint8_t { lasting, no_connection, broken_connection };

  // Empty if there is none. `name` is in lower case.
  std::string header(const std::string& name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? "" : found->second;
  }
  bool is_success() const { return status / 100 == 2; }

  std::string failure;  // Why there was no answer, or only part of one; empty if it came whole.
  FailureKind failure_kind = FailureKind::lasting;
  int status = 0;
  std::map<std::string, std::string> headers;
  std::string redirect;  // The absolute URL that a redirection names.
  // The body ended only by the connection's closing, so it could have been cut without a `failure`.
  bool is_unframed = false;
};

struct HttpRequest {
  std::string url;
  std::vector<std::string> headers;  // Each "Name: value".
  // For the whole of a HEAD request. For a GET, how long it may take to connect, and how long it may stall.
  std::chrono::seconds timeout{};
  // Null makes this a HEAD request. It is given the body of a successful answer, piece by piece, and may throw.
  std::function<void(const HttpResponse&, std::string_view piece)> receive;
};

// Keeps its connections open between requests, and follows no redirections. For one thread at a time.
// In a build without NYBBLE_HUB every request has a failure that says so.
class HttpClient {
 public:
  // Either may be empty, for the system's certificates.
  HttpClient(std::string ca_file, std::string ca_folder)
      : ca_file_(std::move(ca_file)), ca_folder_(std::move(ca_folder)) {}

  HttpResponse send(const HttpRequest& request);

 private:
  std::string ca_file_;
  std::string ca_folder_;
  std::shared_ptr<void> curl_;  // Made for the first request.
};

}  // namespace nybble
