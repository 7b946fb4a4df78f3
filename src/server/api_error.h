#pragma once

#include <exception>
#include <string>

#include "base/error.h"
#include "grammar/json_tree.h"
#include "server/http.h"

namespace nybble::server {

enum class Dialect : uint8_t { openai, anthropic };

Dialect dialect_of(const HttpRequest& request);

// What a client is told. While a request is being read, any other Error counts as a 400.
struct ApiError : Error {
  ApiError(int http_status, const std::string& message, std::string error_code = "", std::string field = "")
      : Error(message), status(http_status), code(std::move(error_code)), parameter(std::move(field)) {}

  // Of the exception that is being handled. A plain Error gets `usual_status`.
  static ApiError current(int usual_status);

  JsonTree body(Dialect dialect) const;
  HttpResponse response(Dialect dialect) const;

  int status;
  std::string code;
  std::string parameter;
};

}  // namespace nybble::server
