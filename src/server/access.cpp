#include "server/access.h"

#include <algorithm>
#include <cstdlib>

#include "formats/text.h"
#include "server/api_error.h"
#include "server/http_server.h"

namespace nybble::server {
namespace {

// Its time depends only on the length of what is given.
bool is_same_secret(std::string_view given, std::string_view secret) {
  volatile size_t difference = given.size() ^ secret.size();
  for (size_t index = 0; index < given.size(); ++index)
    difference = difference | static_cast<uint8_t>(given[index] ^ secret[index % secret.size()]);
  return difference == 0;
}

// Without its port, or an IPv6 address's brackets. Empty if it is malformed.
std::string host_in(std::string_view authority) {
  const size_t end =
      authority.starts_with('[') ? authority.find(']') + 1 : std::min(authority.find(':'), authority.size());
  const std::string_view port = authority.substr(end);
  if (!port.empty() && (port.front() != ':' || !parse_unsigned(port.substr(1)))) return "";
  return lower_case(trimmed(authority.substr(0, end), "[]"));
}

}  // namespace

Access::Access(const ServerOptions& options)
    : key_(options.api_key), is_loopback_(HttpServer::is_loopback(options.host)) {
  if (const char* const key = std::getenv("NYBBLE_API_KEY"); key != nullptr && key_.empty()) key_ = key;
  if (key_.empty() && !is_loopback_ && HttpServer::is_address(options.host) && !options.allow_unauthenticated) {
    fail("anyone who can reach {} could use the server. Give --api-key, or --allow-unauthenticated if that is meant.",
         options.host);
  }
  for (const std::string& host : options.allow_host) {
    if (hosts_.emplace_back(host_in(host)).empty())
      fail("--allow-host takes a name such as chat.example.org, not '{}'.", printable(host));
  }
}

// A page can have its own name point here, but it cannot pass for an address.
bool Access::is_own_host(const std::string& authority) const {
  const std::string host = host_in(authority);
  return (is_loopback_ ? HttpServer::is_loopback(host) : HttpServer::is_address(host)) ||
         std::ranges::count(hosts_, host) != 0;
}

void Access::check(const HttpRequest& request, bool is_public) const {
  if (!key_.empty()) {
    const std::string authorization = request.header("authorization");
    const bool is_bearer = lower_case(authorization).starts_with("bearer ");
    const bool has_bearer =
        is_same_secret(trimmed(std::string_view(authorization).substr(is_bearer ? 7 : authorization.size())), key_);
    const bool has_header = is_same_secret(request.header("x-api-key"), key_);
    if (is_public || has_bearer || has_header) return;
    throw ApiError(401, "the API key is missing or wrong. Send it as 'Authorization: Bearer KEY'.", "invalid_api_key");
  }
  const std::string host = lower_case(request.header("host"));
  if (request.headers.contains("host") && !is_own_host(host))
    throw ApiError(
        403, "the request's Host is not this server. Start it with --api-key, or with --allow-host for that name.");
  const std::string origin = lower_case(request.header("origin"));
  if (request.headers.contains("origin") && origin != "http://" + host && origin != "https://" + host)
    throw ApiError(403, "a page from another origin may not use this server. Start it with --api-key to allow that.");
}

Headers Access::cross_origin_headers(const HttpRequest& request) const {
  if (key_.empty() || !request.headers.contains("origin")) return {};
  return {{"Access-Control-Allow-Origin", "*"},
          {"Access-Control-Allow-Methods", "GET, POST"},
          {"Access-Control-Allow-Headers", "Authorization, *"},
          {"Access-Control-Expose-Headers", "Retry-After"}};
}

}  // namespace nybble::server
