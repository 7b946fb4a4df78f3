#pragma once

#include <optional>
#include <string>

#include "answers/answer_format.h"
#include "answers/call_parser.h"
#include "nybble/generation.h"

namespace nybble::answers {

// Splits an answer into reasoning, content and tool calls, as it arrives. However the text is cut into pieces, the
// parts add up to the same. White space beside reasoning and before calls belongs to none of them.
class AnswerParser {
 public:
  explicit AnswerParser(AnswerRules rules);

  // Reads the piece's text, and fills its other parts. One with a finish reason is the last.
  void split(Generation& piece);

  bool is_reasoning() const { return place_ == Place::reasoning; }
  // Whether the text ends in what may be the start of a marker.
  bool is_in_marker() const { return !held_.empty(); }

 private:
  enum class Place : uint8_t { start, reasoning, content_start, content, calls };

  // Each gives false if it needs more text.
  bool step(std::string_view& text, Generation& piece);
  bool read_start(std::string_view& text);
  bool read_reasoning(std::string_view& text, Generation& piece);
  bool read_content_start(std::string_view& text);
  bool read_content(std::string_view& text, Generation& piece);
  bool read_calls(std::string_view& text, Generation& piece);
  void start_calls(const CallFormat& format, std::string_view& text);
  void take_space(std::string_view& text);
  // White space at the end waits, until more shows that it lies inside the part.
  void add(std::string_view text, std::string& part);

  AnswerRules rules_;
  Place place_ = Place::start;
  bool is_last_ = false;
  std::string held_;
  std::string space_;
  bool drops_space_ = false;  // Until the part has something else.
  const CallFormat* call_format_ = nullptr;
  std::optional<CallParser> calls_;
  std::string before_name_;  // What `calls_` has read, which is content if it names no tool.
};

// Adds a piece's reasoning, content and calls to those of the whole.
void add_parts(const Generation& piece, Generation& whole);

}  // namespace nybble::answers
