#include "text/jinja/text.h"

#include <algorithm>

#include "text/utf8.h"

namespace nybble::text::jinja {
namespace {

size_t count_characters(std::string_view bytes) {
  spend_on_scan(bytes.size());
  return bytes.size() - std::count_if(bytes.begin(), bytes.end(), is_continuation_byte);
}

auto first_range_past(const std::vector<ByteRange>& ranges, size_t at) {
  return std::partition_point(ranges.begin(), ranges.end(), [at](const ByteRange& range) { return range.end <= at; });
}

bool matches_at(std::string_view text, size_t at, std::string_view part) {
  spend_on_copy(part.size());
  return text.substr(at).starts_with(part);
}

}  // namespace

bool Text::is_literal(size_t at) const {
  const auto range = first_range_past(marked_.literal, at);
  return range != marked_.literal.end() && range->begin <= at;
}

size_t Text::position_of(size_t index) const {
  if (index >= length_) return size();
  if (length_ == size()) return index;
  spend_on_scan(index);
  for (size_t at = 0;; ++at) {
    if (!is_continuation_byte(marked_.text[at]) && index-- == 0) return at;
  }
}

size_t Text::index_of(size_t position) const { return count_characters(view().substr(0, position)); }

void Text::append(std::string_view bytes, bool is_literal) {
  if (is_literal) mark(size(), size() + bytes.size());
  grow(bytes, count_characters(bytes));
}

void Text::append(const Text& other, size_t begin, size_t end) {
  end = std::min(end, other.size());
  if (begin >= end) return;
  const std::vector<ByteRange>& ranges = other.marked_.literal;
  const auto first = first_range_past(ranges, begin);
  auto range = first;
  for (; range != ranges.end() && range->begin < end; ++range)
    mark(size() + std::max(range->begin, begin) - begin, size() + std::min(range->end, end) - begin);
  spend_on_scan(range - first);

  const std::string_view bytes = other.view().substr(begin, end - begin);
  if (bytes.size() == other.size()) return grow(bytes, other.length_);
  grow(bytes, other.length_ == other.size() ? bytes.size() : count_characters(bytes));
}

Text Text::part(size_t begin, size_t end) const {
  Text result;
  result.append(*this, begin, end);
  return result;
}

void Text::mark(size_t begin, size_t end) {
  if (begin == end) return;
  if (!marked_.literal.empty() && marked_.literal.back().end == begin) {
    marked_.literal.back().end = end;
  } else {
    marked_.literal.push_back({begin, end});
  }
}

void Text::grow(std::string_view bytes, size_t length) {
  spend_on_copy(bytes.size());
  lease_.resize(sizeof(Text) + size() + bytes.size() + marked_.literal.size() * sizeof(ByteRange));
  marked_.text += bytes;
  length_ += length;
}

size_t find_first(std::string_view text, std::string_view part, size_t from) {
  if (part.empty()) return from <= text.size() ? from : Text::kNowhere;
  for (size_t at = from; at < text.size(); ++at) {
    const size_t candidate = std::min(text.find(part.front(), at), text.size());
    spend_on_copy(candidate - at);
    if (matches_at(text, candidate, part)) return candidate;
    at = candidate;
  }
  return Text::kNowhere;
}

size_t find_last(std::string_view text, std::string_view part) {
  for (size_t end = text.size() + 1; end-- > part.size();) {
    if (matches_at(text, end - part.size(), part)) return end - part.size();
  }
  return Text::kNowhere;
}

}  // namespace nybble::text::jinja
