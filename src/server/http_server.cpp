#include "server/http_server.h"

#include <algorithm>
#include <boost/asio/post.hpp>
#include <thread>

#include "base/error.h"
#include "server/http_connection.h"

namespace nybble::server {
namespace {

constexpr size_t kMostConnections = 2048;

std::optional<asio::ip::address> address_of(const std::string& host) {
  boost::system::error_code error;
  const asio::ip::address address = asio::ip::make_address(host == "localhost" ? "127.0.0.1" : host, error);
  return error ? std::nullopt : std::optional(address);
}

}  // namespace

struct HttpServer::Listener {
  void accept() {
    acceptor.async_accept([this](boost::system::error_code error, Socket socket) {
      if (site.is_closing) return;
      if (error) return retry_later();
      socket.set_option(asio::ip::tcp::no_delay(true), error);
      socket.non_blocking(true, error);
      const bool has_room = site.connections.size() < kMostConnections || close_longest_idle();
      const auto connection = *site.connections.insert(std::make_shared<HttpConnection>(std::move(socket), site)).first;
      has_room ? connection->read_request() : connection->refuse(503, "there are too many connections. Try again.");
      accept();
    });
  }

  // Most likely the process is out of file descriptors.
  void retry_later() {
    pause.expires_after(std::chrono::milliseconds(close_longest_idle() ? 0 : 50));
    pause.async_wait([this](boost::system::error_code /*error*/) {
      if (!site.is_closing) accept();
    });
  }

  bool close_longest_idle() {
    std::shared_ptr<HttpConnection> oldest;
    for (const auto& connection : site.connections) {
      if (connection->is_idle() && (!oldest || connection->deadline() < oldest->deadline())) oldest = connection;
    }
    if (oldest) oldest->close();
    return oldest != nullptr;
  }

  void run() {
    // A handler throws only for want of memory, which should cost no more than its own connection.
    while (!context.stopped()) {
      try {
        context.run();
      } catch (const std::bad_alloc&) {
        continue;
      }
    }
  }

  asio::io_context context;
  asio::basic_socket_acceptor<asio::ip::tcp, Socket::executor_type> acceptor{context.get_executor()};
  Timer pause{context.get_executor()};
  HttpSite site;
  int port = 0;
  std::thread thread;
};

HttpServer::HttpServer(const std::string& host, int port, double timeout_seconds)
    : listener_(std::make_unique<Listener>()) {
  const std::optional<asio::ip::address> address = address_of(host);
  if (!address)
    fail("the host '{}' is no IP address. Give one, such as 127.0.0.1, or 0.0.0.0 for all.", printable(host));
  const asio::ip::tcp::endpoint endpoint(*address, port);
  try {
    auto& acceptor = listener_->acceptor;
    acceptor.open(endpoint.protocol());
    acceptor.set_option(asio::socket_base::reuse_address(true));
    acceptor.bind(endpoint);
    acceptor.listen();
    listener_->port = acceptor.local_endpoint().port();
  } catch (const boost::system::system_error& error) {
    fail("cannot listen on port {} of {}: {}. Choose another --port or --host.", port, host, error.code().message());
  }
  listener_->site.timeout = std::chrono::duration_cast<Timer::duration>(std::chrono::duration<double>(timeout_seconds));
}

HttpServer::~HttpServer() {
  close(true);
  join();
}

bool HttpServer::is_loopback(const std::string& host) {
  return address_of(host).value_or(asio::ip::address()).is_loopback();
}
bool HttpServer::is_address(const std::string& host) { return address_of(host).has_value(); }
int HttpServer::port() const { return listener_->port; }

void HttpServer::start(HttpHandlers handlers) {
  listener_->site.handlers = std::move(handlers);
  listener_->accept();
  listener_->thread = std::thread(&Listener::run, listener_.get());
}

void HttpServer::close(bool cuts_short) {
  asio::post(listener_->context, [&listener = *listener_, cuts_short] {
    listener.site.is_closing = true;
    boost::system::error_code ignored;
    listener.acceptor.close(ignored);
    for (const auto& connection : std::set(listener.site.connections)) {
      if (cuts_short || connection->is_idle()) connection->close();
    }
  });
}

void HttpServer::join() {
  if (listener_->thread.joinable()) listener_->thread.join();
}

}  // namespace nybble::server
