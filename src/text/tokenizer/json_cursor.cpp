#include "text/tokenizer/json_cursor.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>

#include "base/from_chars.h"
#include "formats/bytes.h"
#include "formats/sniff.h"
#include "formats/text.h"
#include "text/utf8.h"

namespace nybble::text {

Blob as_utf8_file(const Blob& file) {
  refuse_placeholder(file);
  const std::string_view text = file.text();
  if (text.starts_with(kUtf8Mark)) return {file.name, file.bytes.subspan(kUtf8Mark.size()), file.owner};
  if (!has_utf16_mark(text)) return file;
  const auto copy = std::make_shared<std::string>(in_context(file.name, [&] { return as_utf8(text); }));
  return {file.name, std::as_bytes(std::span(*copy)), copy};
}

void JsonCursor::refuse(std::string_view expected) const {
  fail("line {} should have {} before '{}'. Correct it, or download the file again.",
       1 + std::count(text_.begin(), text_.begin() + at_, '\n'), expected, printable(text_.substr(at_, 20)));
}

char JsonCursor::peek() {
  for (; at_ < text_.size(); ++at_) {
    const char next = text_[at_];
    if (next != ' ' && next != '\n' && next != '\r' && next != '\t') return next;
  }
  fail_truncated("its JSON is unfinished");
}

void JsonCursor::expect(char punctuation) {
  if (peek() != punctuation) refuse(fmt::format("a '{}'", punctuation));
  ++at_;
}

void JsonCursor::for_each_until(char closing, FunctionRef<void()> read) {
  for (bool is_first = true; peek() != closing; is_first = false) {
    if (!is_first) expect(',');
    read();
    if (at_ - released_ < kLargestFolio) continue;
    release_mapped_pages(std::as_bytes(std::span(text_.substr(released_, at_ - released_))));
    released_ = at_;
  }
  ++at_;
}

void JsonCursor::for_each_member(FunctionRef<void(std::string_view key)> read) {
  std::string buffer;
  expect('{');
  for_each_until('}', [&] {
    const std::string_view key = string(buffer);
    expect(':');
    read(key);
  });
}

void JsonCursor::for_each_item(FunctionRef<void()> read) {
  expect('[');
  for_each_until(']', read);
}

std::string_view JsonCursor::raw_string() {
  if (peek() != '"') refuse("a string");
  const size_t begin = at_ + 1;
  size_t end = begin;
  while (end < text_.size() && text_[end] != '"') end += text_[end] == '\\' ? 2 : 1;
  if (end >= text_.size()) fail_truncated("its JSON is unfinished");
  at_ = end + 1;
  return text_.substr(begin, end - begin);
}

char32_t JsonCursor::code_unit(std::string_view& escaped) const {
  constexpr size_t kSize = 6;
  uint16_t unit = 0;
  const bool is_valid =
      escaped.size() >= kSize && escaped.starts_with("\\u") &&
      std::from_chars(escaped.data() + 2, escaped.data() + kSize, unit, 16).ptr == escaped.data() + kSize;
  if (!is_valid) refuse("valid escapes in the string");
  escaped.remove_prefix(kSize);
  return unit;
}

std::string_view JsonCursor::string(std::string& buffer) {
  std::string_view rest = raw_string();
  if (valid_utf8_size(rest) != rest.size()) refuse("valid UTF-8 in the string");
  size_t escape = rest.find('\\');
  if (escape == std::string_view::npos) return rest;

  buffer.clear();
  for (; escape != std::string_view::npos; escape = rest.find('\\')) {
    buffer += rest.substr(0, escape);
    rest.remove_prefix(escape);
    if (const size_t index = std::string_view("\"\\/bfnrt").find(rest[1]); index != std::string_view::npos) {
      buffer += "\"\\/\b\f\n\r\t"[index];
      rest.remove_prefix(2);
      continue;
    }
    char32_t code = code_unit(rest);
    if (code >= 0xD800 && code < 0xE000) {
      const char32_t low = code_unit(rest);
      if (code >= 0xDC00 || low < 0xDC00 || low >= 0xE000) refuse("whole surrogate pairs in the string");
      code = 0x10000 + ((code & 0x3FF) << 10 | (low & 0x3FF));
    }
    append_character(buffer, code);
  }
  return buffer += rest;
}

std::string_view JsonCursor::word() {
  peek();
  const size_t begin = std::exchange(at_, std::min(text_.find_first_of(",]}\"", at_), text_.size()));
  return trimmed(text_.substr(begin, at_ - begin));
}

double JsonCursor::number() {
  peek();
  double value = 0;
  const auto [stop, error] = number_from_chars(text_.data() + at_, text_.data() + text_.size(), value);
  if (error != std::errc() || std::isnan(value)) refuse("a number");
  at_ = stop - text_.data();
  return value;
}

double JsonCursor::score() {
  peek();
  const size_t begin = at_;
  const double nearest = number();
  // That package turns the digits into a double, and then divides by a power of ten.
  constexpr size_t kMostDigits = 19;
  const std::string_view written = text_.substr(begin, at_ - begin);
  const size_t point = written.find('.');
  if (point == std::string_view::npos || written.find_first_of("eE") != std::string_view::npos) return nearest;
  if (written.size() - (written.starts_with('-') ? 2 : 1) > kMostDigits) return nearest;
  uint64_t digits = 0;
  for (const char letter : written) {
    if (letter != '-' && letter != '.') digits = 10 * digits + (letter - '0');
  }
  double divisor = 1;
  for (size_t place = point + 1; place < written.size(); ++place) divisor *= 10;
  return std::copysign(static_cast<double>(digits) / divisor, nearest);
}

void JsonCursor::skip() {
  size_t depth = 0;
  do {
    const char next = peek();
    if (next == '"') {
      raw_string();
    } else if (next == '[' || next == '{') {
      ++depth;
      ++at_;
    } else if (next == ']' || next == '}' || next == ',' || next == ':') {
      if (depth == 0) refuse("a value");
      if (next == ']' || next == '}') --depth;
      ++at_;
    } else {
      word();
    }
  } while (depth > 0);
}

void JsonCursor::read_ids(Vocabulary& vocabulary) {
  for_each_member([&](std::string_view spelling) {
    const double id = number();
    if (id != std::trunc(id) || std::abs(id) > 0x1p53) refuse("a whole number");
    vocabulary.set(static_cast<int64_t>(id), spelling);
  });
}

}  // namespace nybble::text
