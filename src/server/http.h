// HTTP as the routes see it.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace nybble::server {

constexpr size_t kLargestBody = size_t{16} << 20;
// An hour of speech as MP3.
constexpr size_t kLargestUpload = size_t{64} << 20;

inline bool takes_upload(std::string_view path) { return path.starts_with("/v1/audio/"); }

struct HttpRequest {
  std::string method;
  std::string path;                            // Without the query.
  std::map<std::string, std::string> headers;  // By their names in lower case. Repeated ones are joined by commas.
  std::string body = {};

  size_t largest_body() const { return takes_upload(path) ? kLargestUpload : kLargestBody; }
  std::string header(const std::string& name) const { return headers.contains(name) ? headers.at(name) : ""; }
};

using Headers = std::vector<std::pair<std::string, std::string>>;

struct HttpResponse {
  int status = 200;
  std::string body = {};
  std::string content_type = "application/json";
  Headers headers = {};
};

// The way back to one request's client. One thread at a time may use it, and no call waits. If it is destroyed before
// the response is complete, the connection closes.
class Exchange {
 public:
  Exchange() = default;
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  virtual ~Exchange() = default;

  virtual void respond(HttpResponse response) = 0;
  // Or else server-sent events. The first call starts the response.
  virtual void send_events(std::string events, bool is_last) = 0;
  // The client has hung up or timed out.
  virtual bool is_abandoned() const = 0;
};

// These run on the one thread that serves all sockets, so they must be quick.
struct HttpHandlers {
  // Sees a request before its body is read, and may answer it.
  std::function<std::optional<HttpResponse>(const HttpRequest&)> screen;
  std::function<void(HttpRequest, std::unique_ptr<Exchange>)> handle;
  // The response to a request that breaks HTTP's rules or our limits.
  std::function<HttpResponse(const HttpRequest&, int status, const std::string& message)> refusal;
  // Sees each response as it starts, and gives further headers for it.
  std::function<Headers(const HttpRequest&, int status)> on_response;
};

}  // namespace nybble::server
