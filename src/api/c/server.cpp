// The C interface's server.
#include "api/c/handles.h"

// NOLINTNEXTLINE(readability-identifier-naming)
struct nybble_server {
  nybble::Server server;
};

namespace nybble::c_api {
NYBBLE_BEGIN_C_FUNCTIONS

nybble_status nybble_server_start(const char* const* models, size_t count, const nybble_options* options,
                                  nybble_server** server) {
  return create(server, [&] {
    ServerOptions serving = or_default(options).serving;
    serving.on_log = or_default(options).model.on_notice;
    return Server(texts_of(models, count, "models"), or_default(options).model, serving);
  });
}

int nybble_server_port(const nybble_server* server) { return server != nullptr ? server->server.port() : 0; }

nybble_status nybble_server_drain(nybble_server* server) {
  return guarded([&] { required(server, "server")->server.drain(); });
}

void nybble_server_free(nybble_server* server) { delete server; }

NYBBLE_END_C_FUNCTIONS
}  // namespace nybble::c_api
