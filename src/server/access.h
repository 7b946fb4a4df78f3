#pragma once

#include "nybble/server_options.h"
#include "server/http.h"

namespace nybble::server {

// Who may use the server: whoever has its key, or without one, any program but a page from elsewhere.
class Access {
 public:
  // Throws if the options would open it to a network by accident.
  explicit Access(const ServerOptions& options);

  // Throws an ApiError. What `is_public` needs no key.
  void check(const HttpRequest& request, bool is_public) const;
  // With a key, a page from anywhere may send it.
  Headers cross_origin_headers(const HttpRequest& request) const;

 private:
  bool is_own_host(const std::string& authority) const;

  std::string key_;
  bool is_loopback_;
  std::vector<std::string> hosts_;
};

}  // namespace nybble::server
