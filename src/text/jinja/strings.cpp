#include "text/jinja/strings.h"

#include <algorithm>

#include "base/error.h"
#include "text/jinja/characters.h"
#include "text/jinja/printing.h"

namespace nybble::text::jinja {
namespace {

// Where the run of matching characters that starts at `at` ends, going away from one side.
size_t skip_run(std::string_view text, size_t at, Side from, FunctionRef<bool(Character)> matches) {
  while (from == Side::left ? at < text.size() : at > 0) {
    const Character character = from == Side::left ? character_at(text, at) : character_before(text, at);
    if (!matches(character)) break;
    at = from == Side::left ? character.end : character.begin;
  }
  return at;
}

Values split_at_spaces(const Text& text, int64_t limit, Side from) {
  const auto is_gap = [](Character character) { return is_space(character.code); };
  const auto is_word = [](Character character) { return !is_space(character.code); };
  const size_t last = from == Side::left ? text.size() : 0;
  Values parts;
  for (size_t at = text.size() - last; (at = skip_run(text.view(), at, from, is_gap)) != last;) {
    const size_t stop = std::ssize(parts) == limit ? last : skip_run(text.view(), at, from, is_word);
    parts.push_back(Value::string(text.part(std::min(at, stop), std::max(at, stop))));
    at = stop;
  }
  return parts;
}

Values split_at(const Text& text, std::string_view separator, int64_t limit, Side from) {
  if (separator.empty()) fail("a string is split at an empty separator.");
  Values parts;
  size_t begin = 0;
  size_t end = text.size();
  while (std::ssize(parts) != limit) {
    const size_t at = from == Side::left ? find_first(text.view(), separator, begin)
                                         : find_last(text.view().substr(0, end), separator);
    if (at == Text::kNowhere) break;
    if (from == Side::left) {
      parts.push_back(Value::string(text.part(begin, at)));
      begin = at + separator.size();
    } else {
      parts.push_back(Value::string(text.part(at + separator.size(), end)));
      end = at;
    }
  }
  parts.push_back(Value::string(text.part(begin, end)));
  return parts;
}

Case case_after(char32_t previous, bool is_first, Casing casing) {
  switch (casing) {
    case Casing::lower: return Case::lower;
    case Casing::upper: return Case::upper;
    case Casing::capitalize: return is_first ? Case::title : Case::lower;
    case Casing::python_title: return is_cased(previous) ? Case::lower : Case::title;
    case Casing::jinja_title: break;
  }
  const bool opens_word = is_space(previous) || std::u32string_view(U"-({[<").find(previous) != Text::kNowhere;
  return is_first || opens_word ? Case::upper : Case::lower;
}

}  // namespace

Text strip(const Text& text, Side side, const Value& characters) {
  const std::string_view bytes = text.view();
  const auto is_stripped = [&](Character character) {
    if (characters.is(Kind::none)) return is_space(character.code);
    const std::string_view spelling = bytes.substr(character.begin, character.end - character.begin);
    return find_first(characters.view(), spelling) != Text::kNowhere;
  };
  return text.part(side == Side::right ? 0 : skip_run(bytes, 0, Side::left, is_stripped),
                   side == Side::left ? bytes.size() : skip_run(bytes, bytes.size(), Side::right, is_stripped));
}

Values split(const Text& text, const Value& separator, int64_t limit, Side from) {
  Values parts =
      separator.is(Kind::none) ? split_at_spaces(text, limit, from) : split_at(text, separator.view(), limit, from);
  if (from == Side::right) std::reverse(parts.begin(), parts.end());
  return parts;
}

Values split_lines(const Text& text, bool keep_ends) {
  const std::string_view bytes = text.view();
  Values lines;
  for (size_t begin = 0; begin < bytes.size();) {
    const size_t end =
        skip_run(bytes, begin, Side::left, [](Character character) { return !is_line_break(character.code); });
    const size_t next = bytes.substr(end).starts_with("\r\n") ? end + 2 : character_at(bytes, end).end;
    lines.push_back(Value::string(text.part(begin, keep_ends ? next : end)));
    begin = next;
  }
  return lines;
}

Text join(std::span<const Value> items, const Text& separator) {
  spend(items.size());
  Text joined;
  for (const Value& item : items) {
    if (&item != items.data()) joined.append(separator);
    print(joined, item);
  }
  return joined;
}

Text replace(const Text& text, const Text& old_part, const Text& new_part, int64_t limit) {
  Text result;
  size_t copied = 0;
  size_t from = 0;
  for (int64_t count = 0; count != limit; ++count) {
    const size_t at = find_first(text.view(), old_part.view(), from);
    if (at == Text::kNowhere) break;
    result.append(text, copied, at);
    result.append(new_part);
    copied = at + old_part.size();
    // An empty string is found once between any two characters.
    from = old_part.empty() ? std::max(at + 1, character_at(text.view(), at).end) : copied;
  }
  result.append(text, copied);
  return result;
}

Text repeat(const Text& text, int64_t times) {
  Text result;
  if (times <= 0 || text.empty()) return result;
  require_room(times, text.size());
  for (int64_t i = 0; i < times; ++i) result.append(text);
  return result;
}

Text pad(const Text& text, int64_t width, Side side, const Text& fill) {
  if (fill.length() != 1) fail("a fill must be one character.");
  const auto length = static_cast<int64_t>(text.length());
  const int64_t missing = std::max(width, length) - length;
  // str.center puts the odd character on the left when the width is odd.
  const int64_t before = side == Side::left ? missing : side == Side::right ? 0 : missing / 2 + (missing & width & 1);
  Text padded = repeat(fill, before);
  padded.append(text);
  padded.append(repeat(fill, missing - before));
  return padded;
}

Text change_case(const Text& text, Casing casing) {
  Text result;
  char32_t previous = kInvalidCharacter;
  for (const Character character : Characters(text.view())) {
    const Case wanted = case_after(previous, character.begin == 0, casing);
    const bool is_final_sigma = character.code == U'Σ' && wanted == Case::lower && is_cased(previous) &&
                                !is_cased(character_at(text.view(), character.end).code);
    result.append(is_final_sigma ? "ς" : in_case(character.code, wanted), text.is_literal(character.begin));
    previous = character.code;
  }
  return result;
}

void append_escaped(Text& out, const Text& text, FunctionRef<std::string(char32_t)> escape) {
  size_t copied = 0;
  for (const Character character : Characters(text.view())) {
    const std::string replacement = escape(character.code);
    if (replacement.empty()) continue;
    out.append(text, copied, character.begin);
    out.append(replacement, text.is_literal(character.begin));
    copied = character.end;
  }
  out.append(text, copied);
}

Value escape_html(const Value& value) {
  if (value.is(Kind::markup)) return value;
  Text escaped;
  append_escaped(escaped, to_text(value), [](char32_t code) -> std::string {
    switch (code) {
      case '&': return "&amp;";
      case '<': return "&lt;";
      case '>': return "&gt;";
      case '\'': return "&#39;";
      case '"': return "&#34;";
      default: return "";
    }
  });
  return Value::string(std::move(escaped), Kind::markup);
}

}  // namespace nybble::text::jinja
