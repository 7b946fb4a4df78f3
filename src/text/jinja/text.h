#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "text/jinja/budget.h"
#include "text/marked_text.h"

namespace nybble::text::jinja {

// A UTF-8 string that remembers which of its bytes are literal. Positions are in bytes unless they are called indexes.
class Text {
 public:
  static constexpr size_t kNowhere = std::string_view::npos;

  Text() = default;
  explicit Text(std::string_view bytes, bool is_literal = false) { append(bytes, is_literal); }

  std::string_view view() const { return marked_.text; }
  size_t size() const { return marked_.text.size(); }
  bool empty() const { return marked_.text.empty(); }
  bool is_literal(size_t at) const;

  size_t length() const { return length_; }  // In characters.
  size_t position_of(size_t index) const;
  size_t index_of(size_t position) const;

  void append(std::string_view bytes, bool is_literal = false);
  void append(const Text& other, size_t begin = 0, size_t end = kNowhere);
  Text part(size_t begin, size_t end = kNowhere) const;

  MarkedText release() && { return std::move(marked_); }

 private:
  void mark(size_t begin, size_t end);
  void grow(std::string_view bytes, size_t length);

  MarkedText marked_;
  size_t length_ = 0;
  Lease lease_;
};

// As string_view's find and rfind, but paid for from the budget, since they can take quadratic time.
size_t find_first(std::string_view text, std::string_view part, size_t from = 0);
size_t find_last(std::string_view text, std::string_view part);

}  // namespace nybble::text::jinja
