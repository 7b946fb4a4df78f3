#include "server/http_connection.h"

#include <fmt/format.h>

#include <boost/asio/post.hpp>
#include <boost/beast/http/read.hpp>

#include "formats/text.h"

namespace nybble::server {
namespace {

namespace http = boost::beast::http;
using namespace std::chrono_literals;

constexpr size_t kLargestHeader = size_t{32} << 10;
constexpr size_t kReadSize = size_t{64} << 10;
constexpr size_t kMostBodyBytes = 16 * kLargestBody;
// Each byte of a body earns its sender this much more time: a link of 10 kB/s.
constexpr auto kTimePerByte = 100us;
// Proxies give up on a stream that is silent for a minute.
constexpr auto kHeartbeat = 15s;
// Closing a socket with unread input would reset it, and the client could lose the response.
constexpr auto kLinger = 2s;

Timer::time_point now() { return Timer::clock_type::now(); }

}  // namespace

class HttpConnection::Return : public Exchange {
 public:
  explicit Return(std::shared_ptr<HttpConnection> connection)
      : connection_(std::move(connection)), executor_(connection_->socket_.get_executor()) {}

  ~Return() override {
    if (!is_complete_) post([](HttpConnection& connection) { connection.close(); });
  }

  void respond(HttpResponse response) override {
    is_complete_ = true;
    post([whole = std::move(response)](HttpConnection& connection) { connection.respond(whole); });
  }

  void send_events(std::string events, bool is_last) override {
    is_complete_ = is_last;
    post([text = std::move(events), is_last](HttpConnection& connection) { connection.send_events(text, is_last); });
  }

  bool is_abandoned() const override { return connection_->is_closed(); }

 private:
  void post(std::function<void(HttpConnection&)> action) {
    if (is_abandoned()) return;
    asio::post(executor_, [connection = connection_, work = std::move(action)] {
      if (!connection->is_closed()) work(*connection);
    });
  }

  std::shared_ptr<HttpConnection> connection_;
  Socket::executor_type executor_;
  bool is_complete_ = false;
};

bool HttpConnection::is_idle() const { return stage_ == Stage::reading && parser_ && !parser_->got_some(); }

void HttpConnection::read_request() {
  stage_ = Stage::reading;
  keeps_alive_ = false;
  ++requests_;
  request_ = {};
  input_.shrink_to_fit();
  parser_.emplace();
  parser_->header_limit(kLargestHeader);
  parser_->body_limit(UINT64_MAX);  // Until the route is known.
  set_deadline(now() + site_.timeout);
  http::async_read_header(socket_, input_, *parser_, [self = shared_from_this()](ErrorCode error, size_t /*size*/) {
    if (self->stage_ == Stage::reading) error ? self->on_read_error(error) : self->on_header();
  });
}

void HttpConnection::on_header() {
  const auto& head = parser_.value().get();
  const std::string_view target = head.target();
  request_ = {std::string(head.method_string()), std::string(target.substr(0, target.find('?')))};
  for (const auto& field : head) {
    std::string& value = request_.headers[lower_case(field.name_string())];
    value += (value.empty() ? "" : ",") + std::string(field.value());
  }
  has_chunks_ = head.version() >= 11;
  if (request_.headers.contains("transfer-encoding") && !parser_->chunked())
    return refuse(400, "the transfer encoding is not supported. Give a Content-Length.");
  if (parser_->content_length().value_or(0) > request_.largest_body()) return on_read_error(http::error::body_limit);
  if (parser_->chunked()) parser_->body_limit(request_.largest_body());
  if (const std::optional<HttpResponse> answer = site_.handlers.screen(request_)) {
    keeps_alive_ = parser_->is_done() && parser_->keep_alive();
    return respond(*answer);
  }
  if (!parser_->is_done() && lower_case(request_.header("expect")) == "100-continue")
    write("HTTP/1.1 100 Continue\r\n\r\n");
  parser_->eager(true);
  input_.reserve(std::min<size_t>(parser_->content_length().value_or(kReadSize), kReadSize));
  read_body();
}

void HttpConnection::read_body() {
  if (parser_.value().is_done()) return hand_over();
  if (site_.body_bytes > kMostBodyBytes) return refuse(503, "too many large requests are arriving. Try again.");
  http::async_read_some(socket_, input_, *parser_, [self = shared_from_this()](ErrorCode error, size_t /*size*/) {
    if (self->stage_ != Stage::reading) return;
    if (error || self->is_closed()) return self->on_read_error(error);
    const size_t size = self->parser_.value().get().body().size() - self->body_bytes_;
    self->body_bytes_ += size;
    self->site_.body_bytes += size;
    self->set_deadline(
        std::min(self->deadline() + static_cast<int64_t>(size) * kTimePerByte, now() + self->site_.timeout));
    self->read_body();
  });
}

void HttpConnection::on_read_error(ErrorCode error) {
  if (error == http::error::body_limit)
    return refuse(413, fmt::format("the request is larger than {} bytes. Send less at once.", request_.largest_body()));
  if (error == http::error::header_limit || error == http::error::buffer_overflow)
    return refuse(431, fmt::format("the headers are larger than {} bytes. Send fewer.", kLargestHeader));
  const bool is_malformed = error.category() == make_error_code(http::error::bad_method).category() &&
                            error != http::error::end_of_stream && error != http::error::partial_message;
  is_malformed ? refuse(400, fmt::format("this is not valid HTTP: {}.", error.message())) : close();
}

void HttpConnection::refuse(int status, const std::string& message) {
  keeps_alive_ = false;
  respond(site_.handlers.refusal(request_, status, message));
}

void HttpConnection::hand_over() {
  stage_ = Stage::answering;
  keeps_alive_ = parser_.value().keep_alive();
  site_.body_bytes -= std::exchange(body_bytes_, 0);
  set_deadline(Timer::time_point::max());
  HttpRequest whole = request_;
  whole.body = std::move(parser_->get().body());
  watch_for_hang_up();
  site_.handlers.handle(std::move(whole), std::make_unique<Return>(shared_from_this()));
}

// Whatever arrives meanwhile is the next request.
void HttpConnection::watch_for_hang_up() {
  socket_.async_wait(Socket::wait_read, [self = shared_from_this(), request = requests_](ErrorCode error) {
    if (error || request != self->requests_ || self->stage_ == Stage::finishing) return;
    self->input_.commit(self->socket_.read_some(self->input_.prepare(kLargestHeader), error));
    if (error && error != asio::error::would_block) return self->close();
    if (self->input_.size() > kReadSize) {
      self->keeps_alive_ = false;
      self->input_.clear();
    }
    self->watch_for_hang_up();
  });
}

std::string HttpConnection::head_of(const HttpResponse& response, bool is_stream) {
  keeps_alive_ &= !site_.is_closing && (has_chunks_ || !is_stream);
  std::string head = fmt::format("HTTP/1.1 {} {}\r\nConnection: {}\r\nContent-Type: {}\r\n", response.status,
                                 http::obsolete_reason(http::int_to_status(response.status)),
                                 keeps_alive_ ? "keep-alive" : "close", response.content_type);
  if (!is_stream) head += fmt::format("Content-Length: {}\r\n", response.body.size());
  if (is_stream && has_chunks_) head += "Transfer-Encoding: chunked\r\n";
  for (const Headers& headers : {response.headers, site_.handlers.on_response(request_, response.status)}) {
    for (const auto& [name, value] : headers) head += fmt::format("{}: {}\r\n", name, value);
  }
  return head + "\r\n";
}

void HttpConnection::respond(const HttpResponse& response) {
  stage_ = Stage::finishing;
  unwritten_ += head_of(response, false);
  write(request_.method == "HEAD" ? "" : response.body);
}

void HttpConnection::send_events(const std::string& events, bool is_last) {
  if (stage_ == Stage::answering)
    unwritten_ += head_of({.content_type = "text/event-stream", .headers = {{"X-Accel-Buffering", "no"}}}, true);
  stage_ = is_last ? Stage::finishing : Stage::streaming;
  if (!events.empty()) unwritten_ += has_chunks_ ? fmt::format("{:x}\r\n{}\r\n", events.size(), events) : events;
  write(is_last && has_chunks_ ? "0\r\n\r\n" : "");
}

void HttpConnection::write(std::string_view bytes) {
  unwritten_ += bytes;
  if (writing_.empty()) flush();
}

void HttpConnection::flush() {
  if (writing_.empty()) writing_ = std::exchange(unwritten_, {});
  if (writing_.empty()) return on_flushed();
  if (stage_ != Stage::reading) set_deadline(now() + site_.timeout);
  socket_.async_write_some(asio::buffer(writing_), [self = shared_from_this()](ErrorCode error, size_t size) {
    if (error || self->is_closed()) return self->close();
    self->writing_.erase(0, size);
    self->flush();
  });
}

void HttpConnection::on_flushed() {
  if (stage_ == Stage::answering) set_deadline(Timer::time_point::max());
  if (stage_ == Stage::streaming) set_deadline(now() + kHeartbeat);
  if (stage_ != Stage::finishing) return;
  ErrorCode ignored;
  socket_.cancel(ignored);
  if (keeps_alive_ && !site_.is_closing) return read_request();
  if (parser_ && parser_->is_done() && socket_.available(ignored) == 0) return close();
  socket_.shutdown(Socket::shutdown_send, ignored);
  set_deadline(now() + kLinger);
  drop_input();
}

void HttpConnection::drop_input() {
  input_.clear();
  socket_.async_read_some(input_.prepare(kReadSize), [self = shared_from_this()](ErrorCode error, size_t /*size*/) {
    error ? self->close() : self->drop_input();
  });
}

void HttpConnection::set_deadline(Timer::time_point when) {
  if (is_closed()) return;
  timer_.expires_at(when);
  timer_.async_wait([self = shared_from_this()](ErrorCode error) {
    if (!error && !self->is_closed() && self->deadline() <= now()) self->on_deadline();
  });
}

void HttpConnection::on_deadline() {
  if (stage_ == Stage::streaming && writing_.empty()) return send_events(": waiting\n\n", false);
  if (stage_ == Stage::reading && !is_idle()) return refuse(408, "the request came too slowly. Send it again.");
  close();
}

void HttpConnection::close() {
  if (is_closed_.exchange(true)) return;
  site_.body_bytes -= std::exchange(body_bytes_, 0);
  ErrorCode ignored;
  socket_.close(ignored);
  timer_.cancel();
  site_.connections.erase(shared_from_this());
}

}  // namespace nybble::server
