#include "text/tokenizer/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <new>
#include <optional>

#include "base/error.h"
#include "formats/json.h"
#include "text/tokenizer/regex_dialect.h"
#include "text/utf8.h"

namespace nybble::text {
namespace {

template <class T>
using Pcre2Pointer = std::unique_ptr<T, void (*)(T*)>;

template <class T>
Pcre2Pointer<T> own_pcre2(T* object, void (*release)(T*)) {
  if (object == nullptr) throw std::bad_alloc();
  return {object, release};
}

std::string pcre2_message(int error) {
  PCRE2_UCHAR message[256] = {};
  pcre2_get_error_message(error, message, sizeof(message));
  return reinterpret_cast<const char*>(message);
}

// Has the same length, so that offsets carry over.
std::string with_invalid_bytes_masked(std::string_view text) {
  constexpr char kSubstitute = '\x1A';
  std::string masked(text);
  for (size_t at = valid_utf8_size(text); at < text.size(); at += 1 + valid_utf8_size(text.substr(at + 1))) {
    masked[at] = kSubstitute;
  }
  return masked;
}

// One pass over one valid text.
class RegexSearch {
 public:
  RegexSearch(const pcre2_code* code, std::string_view text) : code_(code), text_(text) {}

  std::optional<ByteRange> next(size_t from) {
    for (;;) {
      const int result = pcre2_match(code_, reinterpret_cast<PCRE2_SPTR>(text_.data()), text_.size(), from,
                                     PCRE2_NO_UTF_CHECK, match_.get(), context_.get());
      if (result == PCRE2_ERROR_NOMATCH) return std::nullopt;
      const PCRE2_SIZE* const offsets = pcre2_get_ovector_pointer(match_.get());
      if (result >= 0) return ByteRange{offsets[0], offsets[1]};
      if (context_ != nullptr) {
        fail("the tokenizer's regular expression cannot split this text: {}. Use a shorter text.",
             pcre2_message(result));
      }
      raise_limits();
    }
  }

 private:
  // PCRE2's fixed limits are too low for one very long word. These still stop an expression that runs away.
  void raise_limits() {
    constexpr size_t kBase = 1 << 24;
    constexpr size_t kPerByte = 128;
    const size_t limit = std::min<size_t>(kBase + kPerByte * text_.size(), UINT32_MAX);
    context_ = own_pcre2(pcre2_match_context_create(nullptr), pcre2_match_context_free);
    pcre2_set_match_limit(context_.get(), limit);
    pcre2_set_depth_limit(context_.get(), limit);
    stack_.reset(pcre2_jit_stack_create(1 << 16, limit, nullptr));
    pcre2_jit_stack_assign(context_.get(), nullptr, stack_.get());
  }

  const pcre2_code* code_;
  std::string_view text_;
  Pcre2Pointer<pcre2_match_data> match_ = own_pcre2(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  Pcre2Pointer<pcre2_jit_stack> stack_{nullptr, pcre2_jit_stack_free};
  Pcre2Pointer<pcre2_match_context> context_{nullptr, pcre2_match_context_free};
};

}  // namespace

class Pattern::Compiled {
 public:
  explicit Compiled(const std::string& expression) {
    int error = 0;
    PCRE2_SIZE offset = 0;
    code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(expression.data()), expression.size(), PCRE2_UTF, &error,
                              &offset, nullptr));
    if (code_ == nullptr) fail("{}", pcre2_message(error));
    // Where executable memory is forbidden this fails, and the interpreter serves.
    pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
  }

  void for_each_match(std::string_view text, FunctionRef<void(ByteRange)> visit) const {
    RegexSearch search(code_.get(), text);
    std::optional<size_t> last_end;
    for (size_t from = 0; const std::optional<ByteRange> match = search.next(from);) {
      from = match->end;
      if (match->end != last_end) {
        last_end = match->end;
        visit(*match);
      } else if (from < text.size()) {
        from += first_character(text.substr(from)).size;  // An empty match counts only apart from the one before.
      } else {
        return;
      }
    }
  }

 private:
  Pcre2Pointer<pcre2_code> code_{nullptr, pcre2_code_free};
};

Pattern Pattern::literal(std::string text) {
  Pattern pattern;
  pattern.literal_ = std::move(text);
  return pattern;
}

Pattern Pattern::regex(std::string_view expression) {
  Pattern pattern;
  pattern.compiled_ = std::make_shared<Compiled>(translate_for_pcre2(expression));
  return pattern;
}

Pattern Pattern::from_json(const Json& pattern) {
  if (const std::optional<Json> text = pattern.find("String")) return literal(text->as<std::string>());
  const auto expression = pattern.get<std::string>("Regex");
  try {
    return regex(expression);
  } catch (const Error& error) {
    pattern.at("Regex").refuse(fmt::format("a regular expression that nybble can run ({})", error.what()));
  }
}

void Pattern::for_each_match(std::string_view text, FunctionRef<void(ByteRange)> visit) const {
  if (text.empty()) return;
  if (compiled_ != nullptr) {
    if (valid_utf8_size(text) == text.size()) return compiled_->for_each_match(text, visit);
    return compiled_->for_each_match(with_invalid_bytes_masked(text), visit);
  }
  if (literal_.empty()) return;
  for (size_t at = text.find(literal_); at != std::string_view::npos; at = text.find(literal_, at + literal_.size())) {
    visit({at, at + literal_.size()});
  }
}

std::string Pattern::replace_all(std::string_view text, std::string_view replacement) const {
  std::string result;
  size_t copied = 0;
  for_each_match(text, [&](ByteRange match) {
    result += text.substr(copied, match.begin - copied);
    result += replacement;
    copied = match.end;
  });
  result += text.substr(copied);
  return result;
}

}  // namespace nybble::text
