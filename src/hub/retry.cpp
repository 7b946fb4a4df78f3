#include "hub/retry.h"

#include <algorithm>
#include <array>
#include <ctime>

#include "base/cancellation.h"
#include "base/error.h"
#include "formats/text.h"

namespace nybble {
namespace {

constexpr int kMostWaits = 5;
// With no network, or a wrong address, the user should hear of it soon.
constexpr int kMostWaitsForAConnection = 2;
constexpr int kMostDoublings = 3;
// The hub counts requests in windows of five minutes.
constexpr std::chrono::minutes kLongestWait{6};
constexpr auto kPassingStatuses = std::to_array({408, 429, 500, 502, 503, 504});

// As in: "api";r=0;t=55
std::optional<uint64_t> rate_limit_field(std::string_view header, std::string_view key) {
  const size_t at = header.find(key);
  if (at == std::string_view::npos) return std::nullopt;
  header.remove_prefix(at + key.size());
  return parse_unsigned(trimmed(header.substr(0, header.find_first_of(";,"))));
}

std::optional<uint64_t> seconds_until(const std::string& http_date) {
  std::tm parts{};
  if (strptime(http_date.c_str(), "%a, %d %b %Y %H:%M:%S GMT", &parts) == nullptr) return std::nullopt;
  return std::max<std::time_t>(timegm(&parts) - std::time(nullptr), 0);
}

int most_waits_after(const HttpResponse& response) {
  if (response.failure.empty())
    return response.is_success() || std::ranges::count(kPassingStatuses, response.status) > 0 ? kMostWaits : 0;
  switch (response.failure_kind) {
    case HttpResponse::FailureKind::lasting: return 0;
    case HttpResponse::FailureKind::no_connection: return kMostWaitsForAConnection;
    case HttpResponse::FailureKind::broken_connection: return kMostWaits;
  }
  return 0;
}

}  // namespace

std::optional<std::chrono::seconds> requested_wait(const HttpResponse& response) {
  const std::string limit = response.header("ratelimit");
  const std::string retry_after = response.header("retry-after");
  std::optional<uint64_t> seconds = rate_limit_field(limit, "t=");
  if (seconds && rate_limit_field(limit, "r=") == 0U) {
    ++*seconds;  // It is rounded down.
  } else {
    seconds = parse_unsigned(retry_after);
    if (!seconds) seconds = seconds_until(retry_after);
  }
  if (!seconds) return std::nullopt;
  return std::chrono::seconds(std::min<uint64_t>(*seconds, INT32_MAX));
}

bool Retries::wait_after(const HttpResponse& response) {
  if (patience_ == Patience::one_try || waits_ >= most_waits_after(response)) return false;
  std::chrono::milliseconds wait = settings_.first_retry_wait * (1 << std::min(waits_++, kMostDoublings));
  if (const auto requested = requested_wait(response)) wait = *requested;
  if (wait > kLongestWait) return false;
  if (settings_.on_wait) {
    const std::string cause = !response.failure.empty() ? printable(response.failure)
                              : response.is_success()   ? "the connection was closed"
                                                        : fmt::format("HTTP {}", response.status);
    settings_.on_wait(fmt::format("{}: {}; trying again in {} s.", settings_.endpoint, cause, wait.count() / 1000));
  }
  Interruption::sleep(wait);
  return true;
}

}  // namespace nybble
