#include "answers/answer_parser.h"

#include <utility>

#include "answers/held_text.h"

namespace nybble::answers {

AnswerParser::AnswerParser(AnswerRules rules) : rules_(std::move(rules)) {
  drops_space_ = rules_.reasoning == AnswerRules::Reasoning::is_open && !rules_.begun;
  if (rules_.reasoning == AnswerRules::Reasoning::is_open) place_ = Place::reasoning;
  if (rules_.reasoning == AnswerRules::Reasoning::none) place_ = Place::content_start;
}

void AnswerParser::split(Generation& piece) {
  if (!rules_.format) {
    piece.content = piece.text;
    return;
  }
  is_last_ = piece.finish_reason != FinishReason::none;
  std::string_view text = held_ += piece.text;
  while (step(text, piece)) {
  }
  held_ = std::string(text);
  if (is_last_ && place_ == Place::content && !drops_space_) piece.content += space_;
}

bool AnswerParser::step(std::string_view& text, Generation& piece) {
  switch (place_) {
    case Place::start: return read_start(text);
    case Place::reasoning: return read_reasoning(text, piece);
    case Place::content_start: return read_content_start(text);
    case Place::content: return read_content(text, piece);
    default: return read_calls(text, piece);
  }
}

void AnswerParser::take_space(std::string_view& text) {
  const size_t size = std::min(text.find_first_not_of(kWhiteSpace), text.size());
  space_ += text.substr(0, size);
  text.remove_prefix(size);
}

void AnswerParser::add(std::string_view text, std::string& part) {
  take_space(text);
  if (text.empty()) return;
  if (!std::exchange(drops_space_, false)) part += space_;
  // Without tools, nothing can come after content to claim its white space.
  const size_t end = place_ == Place::content && !rules_.tools ? text.size() : text.find_last_not_of(kWhiteSpace) + 1;
  part += text.substr(0, end);
  space_ = text.substr(end);
}

bool AnswerParser::read_start(std::string_view& text) {
  const std::string& opening = rules_.format->reasoning_opening;
  take_space(text);
  if (may_become(text, opening, is_last_)) return false;
  drops_space_ = text.starts_with(opening);
  if (drops_space_) text.remove_prefix(opening.size());
  place_ = drops_space_ ? Place::reasoning : Place::content_start;
  return true;
}

bool AnswerParser::read_reasoning(std::string_view& text, Generation& piece) {
  const std::string& closing = rules_.format->reasoning_closing;
  const size_t size = find_word_or_start(text, closing, is_last_);
  add(text.substr(0, size), piece.reasoning);
  text.remove_prefix(size);
  if (!text.starts_with(closing)) return false;
  text.remove_prefix(closing.size());
  drops_space_ = true;
  place_ = Place::content_start;
  return true;
}

void AnswerParser::start_calls(const CallFormat& format, std::string_view& text) {
  call_format_ = &format;
  calls_.emplace(format, *rules_.tools);
  text.remove_prefix(format.trigger.size());
  before_name_.clear();
  place_ = Place::calls;
}

bool AnswerParser::read_content_start(std::string_view& text) {
  if (rules_.tools) {
    take_space(text);
    for (const CallFormat& format : rules_.format->calls) {
      if (may_become(text, format.trigger, is_last_)) return false;
      if (!text.starts_with(format.trigger)) continue;
      start_calls(format, text);
      return true;
    }
  }
  place_ = Place::content;
  return true;
}

bool AnswerParser::read_content(std::string_view& text, Generation& piece) {
  size_t first = text.size();
  std::string_view marker;
  const CallFormat* opened = nullptr;
  const auto look_for = [&](std::string_view word, const CallFormat* format) {
    const size_t at = find_word_or_start(text, word, is_last_);
    if (at > first || at == text.size() || (at == first && !text.substr(at).starts_with(word))) return;
    first = at;
    marker = word;
    opened = format;
  };
  for (const std::string& filler : rules_.format->fillers) look_for(filler, nullptr);
  for (const CallFormat& format : rules_.format->calls) {
    if (rules_.tools && !format.must_lead && !rules_.has_structured_content) look_for(format.trigger, &format);
  }
  add(text.substr(0, first), piece.content);
  text.remove_prefix(first);
  if (marker.empty() || !text.starts_with(marker)) return false;
  opened != nullptr ? start_calls(*opened, text) : text.remove_prefix(marker.size());
  return true;
}

bool AnswerParser::read_calls(std::string_view& text, Generation& piece) {
  const std::string_view given = text;
  calls_.value().read(text, is_last_, piece.tool_calls);
  if (calls_->has_call()) return false;
  if (!calls_->is_no_call()) {
    before_name_ += given.substr(0, given.size() - text.size());
    return false;
  }
  // A call that was cut short is no content.
  if (calls_->is_cut_short() && (rules_.must_call || !call_format_->must_lead)) return false;
  place_ = Place::content;
  add(call_format_->trigger + before_name_, piece.content);
  text = given;
  return true;
}

void add_parts(const Generation& piece, Generation& whole) {
  whole.reasoning += piece.reasoning;
  whole.content += piece.content;
  for (const ToolCall& part : piece.tool_calls) {
    if (part.name.empty()) {
      whole.tool_calls.back().arguments += part.arguments;
    } else {
      whole.tool_calls.push_back(part);
    }
  }
}

}  // namespace nybble::answers
