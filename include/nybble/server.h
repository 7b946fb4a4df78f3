#pragma once

#include <memory>
#include <string>
#include <vector>

#include "nybble/export.h"
#include "nybble/options.h"
#include "nybble/server_options.h"

namespace nybble {

namespace server {
class Server;
}

/// What `nybble serve` runs, on threads of its own. Destroying it drops the requests that are open.
class NYBBLE_API Server {
 public:
  /// Each model is as for Model::load, perhaps with "NAME=" in front. It returns once the first is loaded.
  explicit Server(const std::vector<std::string>& models, const Options& options = {},
                  const ServerOptions& server_options = {});
  Server(Server&&) noexcept;
  Server& operator=(Server&&) noexcept;
  ~Server();

  int port() const;
  /// Such as "http://127.0.0.1:8080".
  std::string url() const;

  /// Takes no new request, and waits for those that are open.
  void drain();

 private:
  std::unique_ptr<server::Server> server_;
};

}  // namespace nybble
