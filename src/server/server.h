#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "nybble/server_options.h"
#include "runtime/model.h"

namespace nybble::server {

// How models are found and loaded. The server's own threads call these.
struct ModelLoading {
  std::function<ModelSource(const std::string& name, bool needs_weights)> open;
  std::function<std::shared_ptr<const runtime::Model>(ModelSource source)> compile;
  int64_t memory_limit = 0;  // For all of them together.
};

// Serves models over HTTP, on threads of its own. Destroying it drops the requests that are open.
class Server {
 public:
  // Each model is [NAME=]MODEL. It takes the port and answers at once, while the first model loads.
  Server(const std::vector<std::string>& models, ModelLoading loading, const ServerOptions& options);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server();

  int port() const;
  std::string url() const;

  // Throws if a model cannot be found, or the first cannot be loaded.
  void wait_until_ready();
  bool is_ready() const;

  // Takes no new request, and lets those that are open finish. Any thread may call it.
  void drain();
  void wait_until_drained();

 private:
  class Site;

  std::unique_ptr<Site> site_;
};

}  // namespace nybble::server
