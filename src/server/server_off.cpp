#include "base/error.h"
#include "server/server.h"

namespace nybble::server {
namespace {

[[noreturn]] void refuse_serving() { fail("this build of nybble has no server; that takes -DNYBBLE_SERVER=ON"); }

}  // namespace

class Server::Site {};

// None is ever made, so the other members only have to link.
// NOLINTBEGIN(*-convert-member-functions-to-static, performance-unnecessary-value-param)
Server::Server(const std::vector<std::string>& /*models*/, ModelLoading /*loading*/, const ServerOptions& /*options*/) {
  refuse_serving();
}
Server::~Server() = default;
int Server::port() const { refuse_serving(); }
std::string Server::url() const { refuse_serving(); }
void Server::wait_until_ready() { refuse_serving(); }
bool Server::is_ready() const { refuse_serving(); }
void Server::drain() { refuse_serving(); }
void Server::wait_until_drained() { refuse_serving(); }
// NOLINTEND(*-convert-member-functions-to-static, performance-unnecessary-value-param)

}  // namespace nybble::server
