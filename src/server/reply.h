#pragma once

#include <span>
#include <string>

#include "nybble/generation.h"
#include "server/api_request.h"

namespace nybble::server {

// Words a request's answers as one API does: either whole, or as server-sent events.
class Reply {
 public:
  Reply() = default;
  Reply(const Reply&) = delete;
  Reply& operator=(const Reply&) = delete;
  virtual ~Reply() = default;

  virtual JsonTree whole(std::span<const Generation> answers) = 0;

  virtual std::string events_for(int64_t answer, const Generation& piece) = 0;
  virtual std::string last_events(std::span<const Generation> answers) = 0;
  virtual std::string failure_event(const ApiError& error) = 0;
};

inline std::string data_event(const JsonTree& data) { return "data: " + json_text(data) + "\n\n"; }

// Its name is the data's type.
inline std::string named_event(const JsonTree& data) {
  return "event: " + data.at("type").get<std::string>() + '\n' + data_event(data);
}

// Mistral's templates take back only ids of this form.
inline std::string new_call_id() { return random_id(9); }

// It ends with tool calls, which are all complete.
inline bool waits_for_tools(const Generation& last, bool has_calls) {
  return has_calls && last.finish_reason == FinishReason::stop && last.stop_string.empty();
}

}  // namespace nybble::server
