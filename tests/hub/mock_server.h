#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

namespace nybble::test {

struct Request {
  std::string method;
  std::string path;
  std::map<std::string, std::string> headers;  // With names in lower case.
};

struct Reply {
  int status = 200;
  std::map<std::string, std::string> headers;
  std::string body;
  size_t cut_after = std::string::npos;  // Bytes of the body.
  bool states_length = true;
  bool hangs = false;  // Sends nothing, and waits for the client to give up.
};

// An HTTP server on a free loopback port. It takes one request for each connection, and one connection at a time.
class MockServer {
 public:
  // With no reply, the connection is dropped.
  using Handler = std::function<std::optional<Reply>(const Request&)>;

  explicit MockServer(Handler handler);
  MockServer(const MockServer&) = delete;
  MockServer& operator=(const MockServer&) = delete;
  ~MockServer();

  const std::string& url() const { return url_; }
  // Those since the last call.
  std::vector<Request> take_requests();

 private:
  void serve(int connection);

  Handler handler_;
  int listener_;
  std::string url_;
  std::mutex mutex_;
  std::vector<Request> requests_;
  std::thread thread_;
};

}  // namespace nybble::test
