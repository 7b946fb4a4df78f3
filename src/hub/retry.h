#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include "hub/http.h"
#include "hub/settings.h"

namespace nybble {

// A request whose answer the cache can stand in for is not worth a wait.
enum class Patience : uint8_t { one_try, retry };

// The waits between the tries of one request. As in huggingface_hub there are five, which double from one second up to
// eight, unless the server says how long to wait.
class Retries {
 public:
  // The settings must outlive it.
  Retries(const HubSettings& settings, Patience patience) : settings_(settings), patience_(patience) {}

  // Waits and gives true, unless the tries are used up or another would go the same way. An Interruption ends the wait.
  bool wait_after(const HttpResponse& response);
  // After a try that got further than any before.
  void start_over() { waits_ = 0; }

 private:
  const HubSettings& settings_;
  Patience patience_;
  int waits_ = 0;
};

// From Retry-After, or from the hub's RateLimit header.
std::optional<std::chrono::seconds> requested_wait(const HttpResponse& response);

}  // namespace nybble
