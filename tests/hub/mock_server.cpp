#include "hub/mock_server.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <sstream>
#include <utility>

#include "base/error.h"
#include "formats/text.h"

namespace nybble::test {
namespace {

Request read_request(int connection) {
  std::string text;
  for (char next = 0; !text.ends_with("\r\n\r\n") && ::read(connection, &next, 1) == 1;) text += next;
  std::istringstream lines(text);
  Request request;
  lines >> request.method >> request.path;
  for (std::string line; std::getline(lines, line);) {
    const size_t colon = line.find(':');
    if (colon != std::string::npos)
      request.headers[lower_case(line.substr(0, colon))] = trimmed(line.substr(colon + 1));
  }
  return request;
}

std::string text_of(const Reply& reply, bool with_body) {
  std::string text = fmt::format("HTTP/1.1 {} Status\r\nConnection: close\r\n", reply.status);
  if (reply.states_length) text += fmt::format("Content-Length: {}\r\n", reply.body.size());
  for (const auto& [name, value] : reply.headers) text += fmt::format("{}: {}\r\n", name, value);
  return text + "\r\n" + (with_body ? reply.body.substr(0, reply.cut_after) : "");
}

}  // namespace

MockServer::MockServer(Handler handler) : handler_(std::move(handler)), listener_(socket(AF_INET, SOCK_STREAM, 0)) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  NYBBLE_ASSERT(bind(listener_, generic, size) == 0 && listen(listener_, 16) == 0 &&
                getsockname(listener_, generic, &size) == 0);
  url_ = fmt::format("http://127.0.0.1:{}", ntohs(address.sin_port));
  thread_ = std::thread([this] {
    for (int connection = 0; (connection = accept(listener_, nullptr, nullptr)) >= 0; close(connection))
      serve(connection);
  });
}

MockServer::~MockServer() {
  shutdown(listener_, SHUT_RDWR);
  thread_.join();
  close(listener_);
}

std::vector<Request> MockServer::take_requests() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(requests_, {});
}

void MockServer::serve(int connection) {
  const Request request = read_request(connection);
  std::unique_lock lock(mutex_);
  requests_.push_back(request);
  const std::optional<Reply> reply = handler_(request);
  lock.unlock();
  if (!reply) return;
  if (reply->hangs) {
    read_request(connection);
  } else {
    const std::string text = text_of(*reply, request.method != "HEAD");
    send(connection, text.data(), text.size(), MSG_NOSIGNAL);
  }
}

}  // namespace nybble::test
