#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "base/mapped_file.h"
#include "server/admission.h"
#include "server/fields.h"
#include "server/metrics.h"

namespace nybble::server {

class ServedModel;

// A request for a model's work, from its admission to its response. It passes from thread to thread.
struct ApiRequest {
  ApiRequest(HttpRequest& http, std::unique_ptr<Exchange>& way_back, Admission& admission, Metrics& counts);
  ApiRequest(const ApiRequest&) = delete;
  ApiRequest& operator=(const ApiRequest&) = delete;
  ~ApiRequest();

  // Each frees the request's place first, so that its client finds room for the next.
  void respond(const JsonTree& whole);
  void respond(std::string text, std::string type);
  void refuse(const ApiError& error);

  std::optional<Admission::Place> place;
  Dialect dialect;
  std::chrono::steady_clock::time_point arrival = std::chrono::steady_clock::now();
  std::string content_type;
  std::string body_text;
  std::optional<Blob> upload;  // The form's file.
  Metrics& metrics;
  std::unique_ptr<Exchange> exchange;

  // Once it is loaded, which this keeps it.
  std::shared_ptr<ServedModel> model;
  std::string model_name;
};

using RequestPointer = std::shared_ptr<ApiRequest>;

// A route reads the request's fields, and answers it or hands it to its model's runner. It throws only before that.
using Route = void (*)(const RequestPointer& request, const Field& body);

// Letters and digits.
std::string random_id(size_t size = 24);
int64_t seconds_since_epoch();

}  // namespace nybble::server
