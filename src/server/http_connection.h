#pragma once

#include <atomic>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <chrono>
#include <set>

#include "server/http.h"

namespace nybble::server {

namespace asio = boost::asio;
using Socket = asio::basic_stream_socket<asio::ip::tcp, asio::io_context::executor_type>;
using Timer = asio::basic_waitable_timer<std::chrono::steady_clock, asio::wait_traits<std::chrono::steady_clock>,
                                         asio::io_context::executor_type>;

class HttpConnection;

// What the connections of one server share.
struct HttpSite {
  HttpHandlers handlers;
  Timer::duration timeout;
  std::set<std::shared_ptr<HttpConnection>> connections = {};
  size_t body_bytes = 0;  // Of the requests that are being read.
  bool is_closing = false;
};

// Reads one client's requests in turn, and writes their responses. All but `is_closed` is for the sockets' thread.
class HttpConnection : public std::enable_shared_from_this<HttpConnection> {
 public:
  HttpConnection(Socket socket, HttpSite& site)
      : socket_(std::move(socket)), timer_(socket_.get_executor()), site_(site) {}

  void read_request();
  void refuse(int status, const std::string& message);
  void close();
  bool is_closed() const { return is_closed_; }
  // No byte of a request has come.
  bool is_idle() const;
  Timer::time_point deadline() const { return timer_.expiry(); }

 private:
  class Return;
  using ErrorCode = boost::system::error_code;
  enum class Stage : uint8_t { reading, answering, streaming, finishing };

  void on_header();
  void read_body();
  void on_read_error(ErrorCode error);
  void hand_over();
  void watch_for_hang_up();
  void respond(const HttpResponse& response);
  void send_events(const std::string& events, bool is_last);
  std::string head_of(const HttpResponse& response, bool is_stream);
  void write(std::string_view bytes);
  void flush();
  void on_flushed();
  void drop_input();
  void set_deadline(Timer::time_point when);
  void on_deadline();

  Socket socket_;
  Timer timer_;
  HttpSite& site_;
  boost::beast::flat_buffer input_{size_t{256} << 10};
  std::optional<boost::beast::http::request_parser<boost::beast::http::string_body>> parser_;
  HttpRequest request_;
  size_t body_bytes_ = 0;
  Stage stage_ = Stage::reading;
  uint64_t requests_ = 0;
  bool keeps_alive_ = false;
  bool has_chunks_ = false;
  std::string writing_;
  std::string unwritten_;
  std::atomic<bool> is_closed_ = false;
};

}  // namespace nybble::server
