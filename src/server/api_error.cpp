#include "server/api_error.h"

namespace nybble::server {
namespace {

std::string_view error_type(int status, Dialect dialect) {
  const bool is_anthropic = dialect == Dialect::anthropic;
  if (status == 401) return "authentication_error";
  if (status == 403) return "permission_error";
  if (status == 429) return "rate_limit_error";
  if (is_anthropic && status == 404) return "not_found_error";
  if (is_anthropic && status == 413) return "request_too_large";
  if (is_anthropic && status >= 500) return status == 503 ? "overloaded_error" : "api_error";
  return status >= 500 ? "server_error" : "invalid_request_error";
}

JsonTree text_or_null(const std::string& text) { return text.empty() ? JsonTree() : JsonTree(text); }

}  // namespace

Dialect dialect_of(const HttpRequest& request) {
  const bool is_anthropic = request.path.starts_with("/v1/messages") || request.headers.contains("anthropic-version");
  return is_anthropic ? Dialect::anthropic : Dialect::openai;
}

ApiError ApiError::current(int usual_status) {
  try {
    throw;
  } catch (const ApiError& error) {
    return error;
  } catch (const Error& error) {
    return {usual_status, error.what()};
  } catch (const std::bad_alloc&) {
    return {503, "the server is out of memory. Try again."};
  } catch (const std::exception& error) {
    return {500, fmt::format("internal error: {}", error.what())};
  }
}

JsonTree ApiError::body(Dialect dialect) const {
  JsonTree error = {{"message", what()}, {"type", error_type(status, dialect)}};
  if (dialect == Dialect::anthropic) return {{"type", "error"}, {"error", error}, {"request_id", nullptr}};
  error["param"] = text_or_null(parameter);
  error["code"] = text_or_null(code);
  return {{"error", error}};
}

HttpResponse ApiError::response(Dialect dialect) const {
  HttpResponse refusal = {status, json_text(body(dialect))};
  if (status == 401) refusal.headers = {{"WWW-Authenticate", "Bearer"}};
  if (status == 429 || status == 503) refusal.headers = {{"Retry-After", "1"}};
  return refusal;
}

}  // namespace nybble::server
