#include "server/api_request.h"

#include <random>

namespace nybble::server {

ApiRequest::ApiRequest(HttpRequest& http, std::unique_ptr<Exchange>& way_back, Admission& admission, Metrics& counts)
    : place(std::in_place, admission, std::ssize(http.body)),
      dialect(dialect_of(http)),
      content_type(http.header("content-type")),
      body_text(std::move(http.body)),
      metrics(counts),
      exchange(std::move(way_back)) {}

ApiRequest::~ApiRequest() {
  if (place && exchange->is_abandoned()) metrics.count_abandoned();
}

void ApiRequest::respond(const JsonTree& whole) { respond(json_text(whole), "application/json"); }

void ApiRequest::respond(std::string text, std::string type) {
  place.reset();
  exchange->respond({200, std::move(text), std::move(type)});
}

void ApiRequest::refuse(const ApiError& error) {
  place.reset();
  exchange->respond(error.response(dialect));
}

std::string random_id(size_t size) {
  constexpr std::string_view kAlphabet = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  thread_local std::mt19937_64 generator(uint64_t{std::random_device()()} << 32 | std::random_device()());
  std::string id(size, ' ');
  for (char& letter : id) letter = kAlphabet[generator() % kAlphabet.size()];
  return id;
}

int64_t seconds_since_epoch() {
  return std::chrono::duration_cast<std::chrono::seconds>(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace nybble::server
