#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "answers/call_format.h"
#include "answers/tools.h"
#include "answers/value_reader.h"

namespace nybble::answers {

// Reads tool calls as they arrive, from just after their trigger. The format and the tools must outlive it.
class CallParser {
 public:
  CallParser(const CallFormat& format, std::span<const Tool> tools) : format_(&format), tools_(tools) {}

  // Takes what it can from `text`, and adds the parts of calls that it finds to `parts`.
  void read(std::string_view& text, bool is_last, std::vector<ToolCall>& parts);

  // The text has gone another way before it named a tool.
  bool is_no_call() const { return place_ == Place::end && calls_ == 0; }
  // It has ended before it could be told which way it goes.
  bool is_cut_short() const { return is_cut_short_; }
  bool has_call() const { return calls_ > 0; }

 private:
  enum class Place : uint8_t {
    opening,
    name,
    after_name,
    key,
    value_start,
    value,
    text_or_value,
    after_value,
    next,
    end
  };

  // Each gives false if it needs more text.
  bool step();
  bool read_name();
  bool read_key();
  bool read_value_start();
  bool read_value();
  bool read_text_or_value();
  // What follows a name or a value: another key, another call, or the end.
  bool read_next(bool has_arguments);
  // Takes the longest of the patterns that the text starts with, and gives its index. It gives nothing if it needs more
  // text, or if none can match, which ends the calls.
  std::optional<size_t> take(const std::vector<std::string>& patterns);
  std::string& arguments();

  const CallFormat* format_;
  std::span<const Tool> tools_;
  Place place_ = Place::opening;
  const Tool* tool_ = nullptr;
  int64_t calls_ = 0;
  bool is_cut_short_ = false;
  std::string key_;
  std::optional<ValueReader> value_;
  bool is_in_text_ = false;  // The value is a string, whose closing ends it.
  std::string undecided_;    // A value that may be text or not.
  // Of the `read` in progress.
  std::string_view text_;
  bool is_last_ = false;
  std::vector<ToolCall>* parts_ = nullptr;
};

}  // namespace nybble::answers
