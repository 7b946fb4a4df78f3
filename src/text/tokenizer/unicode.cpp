#include "text/tokenizer/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "text/utf8.h"

namespace nybble::text {
namespace {

utf8proc_category_t category_of(char32_t code) { return utf8proc_category(static_cast<int32_t>(code)); }
int combining_class_of(int32_t code) { return utf8proc_get_property(code)->combining_class; }

// Collects characters that may affect each other. utf8proc's own ordering of marks takes quadratic time.
class NormalizationRun {
 public:
  explicit NormalizationRun(NormalForm form)
      : composes_(form == NormalForm::nfc || form == NormalForm::nfkc),
        options_(static_cast<utf8proc_option_t>(
            UTF8PROC_STABLE | (composes_ ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE) |
            (form == NormalForm::nfkc || form == NormalForm::nfkd ? UTF8PROC_COMPAT : 0))) {}

  void add(char32_t code) {
    constexpr int kLongestDecomposition = 18;
    int32_t parts[kLongestDecomposition];
    int unused = 0;
    const auto count =
        utf8proc_decompose_char(static_cast<int32_t>(code), parts, kLongestDecomposition, options_, &unused);
    NYBBLE_ASSERT(count >= 0 && count <= kLongestDecomposition);
    codes_.insert(codes_.end(), parts, parts + count);
  }

  void flush(std::string& result) {
    if (codes_.empty()) return;
    const auto by_class = [](int32_t a, int32_t b) { return combining_class_of(a) < combining_class_of(b); };
    for (auto first = codes_.begin(); first != codes_.end();) {
      const auto last = std::find_if(first, codes_.end(), [](int32_t code) { return combining_class_of(code) == 0; });
      if (last - first > 1) std::stable_sort(first, last, by_class);
      first = last == first ? last + 1 : last;
    }
    if (composes_) codes_.resize(utf8proc_normalize_utf32(codes_.data(), std::ssize(codes_), options_));
    for (const int32_t code : codes_) append_character(result, code);
    codes_.clear();
  }

 private:
  bool composes_;
  utf8proc_option_t options_;
  std::vector<int32_t> codes_;
};

}  // namespace

bool is_white_space(char32_t code) {
  if (code <= 0x85) return code == ' ' || (code >= '\t' && code <= '\r') || code == 0x85;
  return category_of(code) >= UTF8PROC_CATEGORY_ZS && category_of(code) <= UTF8PROC_CATEGORY_ZP;
}

bool is_word_character(char32_t code) {
  const utf8proc_category_t category = category_of(code);
  const bool is_joiner = code == 0x200C || code == 0x200D;
  // Letters, marks, digits and letter-like numbers are neighbours in the enumeration.
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) || category == UTF8PROC_CATEGORY_PC ||
         is_joiner;
}

bool is_combining_mark(char32_t code) {
  return category_of(code) >= UTF8PROC_CATEGORY_MN && category_of(code) <= UTF8PROC_CATEGORY_ME;
}

bool is_nonspacing_mark(char32_t code) { return category_of(code) == UTF8PROC_CATEGORY_MN; }

bool is_invisible(char32_t code) { return category_of(code) >= UTF8PROC_CATEGORY_CC; }

std::string_view without_leading_space(std::string_view text) {
  while (!text.empty() && is_white_space(first_character(text).code)) text.remove_prefix(first_character(text).size);
  return text;
}

std::string_view without_trailing_space(std::string_view text) {
  while (!text.empty() && is_white_space(last_character(text).code)) text.remove_suffix(last_character(text).size);
  return text;
}

std::string map_characters(std::string_view text, FunctionRef<void(char32_t code, std::string& result)> write) {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    const Utf8Character character = first_character(text);
    if (character.is_whole()) {
      write(character.code, result);
    } else {
      result += text.substr(0, character.size);
    }
    text.remove_prefix(character.size);
  }
  return result;
}

std::string without_characters(std::string_view text, bool (*is_unwanted)(char32_t)) {
  return map_characters(text, [&](char32_t code, std::string& result) {
    if (!is_unwanted(code)) append_character(result, code);
  });
}

std::string unicode_lower_case(std::string_view text) {
  return map_characters(text, [](char32_t code, std::string& result) {
    append_character(result, utf8proc_tolower(static_cast<int32_t>(code)));
    if (code == U'İ') result += "\u0307";  // The only letter whose lower case has two characters.
  });
}

std::string in_normal_form(std::string_view text, NormalForm form) {
  // Nothing composes with this vowel, but older versions of utf8proc swallow it after a Hangul syllable.
  constexpr char32_t kJungseongOYae = 0x11A7;
  std::string result;
  result.reserve(text.size());
  NormalizationRun run(form);
  while (!text.empty()) {
    const Utf8Character character = first_character(text);
    const bool is_ascii = character.code < 0x80;
    const bool precedes_ascii = text.size() == 1 || static_cast<uint8_t>(text[1]) < 0x80;
    if (is_ascii || !character.is_whole() || character.code == kJungseongOYae) run.flush(result);
    if (!character.is_whole() || (is_ascii && precedes_ascii)) {
      result += text.substr(0, character.size);
    } else {
      run.add(character.code);
    }
    text.remove_prefix(character.size);
  }
  run.flush(result);
  return result;
}

void for_each_grapheme(std::string_view text, FunctionRef<void(std::string_view)> visit) {
  int32_t state = 0;
  int32_t previous = 0;
  size_t start = 0;
  for (size_t at = 0; at < text.size();) {
    const Utf8Character character = first_character(text.substr(at));
    const auto code = static_cast<int32_t>(character.is_whole() ? character.code : 0);
    if (utf8proc_grapheme_break_stateful(previous, code, &state) && at > start) {
      visit(text.substr(start, at - start));
      start = at;
    }
    previous = code;
    at += character.size;
  }
  if (start < text.size()) visit(text.substr(start));
}

}  // namespace nybble::text
