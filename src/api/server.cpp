#include "nybble/server.h"

#include "calibrate/loading.h"
#include "hub/model_name.h"
#include "server/server.h"

namespace nybble {

Server::Server(const std::vector<std::string>& models, const Options& options, const ServerOptions& server_options) {
  runtime::check_options(options);
  server::ModelLoading loading = {
      .open =
          [](const std::string& name, bool needs_weights) {
            return open_model_source(name, {.needs_weights = needs_weights, .keeps_settings = true});
          },
      .compile = [options](ModelSource source) { return calibration::load_model(std::move(source), options); },
      .memory_limit = options.memory_limit};
  server_ = std::make_unique<server::Server>(models, std::move(loading), server_options);
  server_->wait_until_ready();
}

Server::Server(Server&&) noexcept = default;
Server& Server::operator=(Server&&) noexcept = default;
Server::~Server() = default;

int Server::port() const { return server_->port(); }
std::string Server::url() const { return server_->url(); }

void Server::drain() {
  server_->drain();
  server_->wait_until_drained();
}

}  // namespace nybble
