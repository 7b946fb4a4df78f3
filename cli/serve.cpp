#include <fmt/format.h>
#include <sys/resource.h>

#include <csignal>
#include <thread>

#include "commands.h"
#include "console.h"
#include "server/server.h"
#include "terminal.h"

namespace nybble::cli {
namespace {

// Threads that start later inherit this, so that only `drain_on_signal` sees them.
sigset_t block_ending_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

// A second signal, or one during the first load, ends the process at once.
void drain_on_signal(const std::weak_ptr<server::Server>& watched, sigset_t signals) {
  int signal = 0;
  sigwait(&signals, &signal);
  if (const std::shared_ptr<server::Server> server = watched.lock(); server && server->is_ready()) {
    print_note("finishing the open requests; a second signal ends them.");
    server->drain();
    sigwait(&signals, &signal);
  }
  std::_Exit(128 + signal);
}

// Each connection takes a descriptor, and the usual soft limit is as low as 256.
void allow_many_files() {
  rlimit limit = {};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = std::max(limit.rlim_cur, std::min<rlim_t>(limit.rlim_max, 4096));
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

void serve(const Request& request) {
  runtime::check_options(request.options);
  allow_many_files();
  std::signal(SIGPIPE, SIG_IGN);
  const sigset_t signals = block_ending_signals();
  server::ModelLoading loading = {
      .open =
          [&](const std::string& name, bool needs_weights) {
            return open_source({.model = name, .options = request.options}, needs_weights, /*keeps_settings=*/true);
          },
      .compile = [&](ModelSource source) { return compile_model(request, std::move(source)); },
      .memory_limit = request.options.memory_limit};
  ServerOptions options = request.serving;
  options.on_log = print_note;
  const auto server = std::make_shared<server::Server>(request.models, std::move(loading), options);
  std::thread(drain_on_signal, std::weak_ptr(server), signals).detach();

  server->wait_until_ready();
  if (request.json) {
    print_json({{"url", server->url()}, {"port", server->port()}});
  } else {
    fmt::print("Serving at {}\n", server->url());
  }
  flush_output();
  server->wait_until_drained();
}

}  // namespace nybble::cli
