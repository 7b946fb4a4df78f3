#pragma once

#include <memory>
#include <string>

#include "server/http.h"

namespace nybble::server {

// HTTP/1.1 on one thread of its own. It must outlive every Exchange.
class HttpServer {
 public:
  // Takes the port, or throws. Clients wait until `start`.
  HttpServer(const std::string& host, int port, double timeout_seconds);
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

  static bool is_loopback(const std::string& host);
  static bool is_address(const std::string& host);
  int port() const;

  void start(HttpHandlers handlers);
  // Takes no more connections, and closes each once it is idle, or with `cuts_short`, now. Any thread may call it.
  void close(bool cuts_short);
  // Waits until all are closed.
  void join();

 private:
  struct Listener;

  std::unique_ptr<Listener> listener_;
};

}  // namespace nybble::server
