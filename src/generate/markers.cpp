#include "generate/markers.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "formats/text.h"

namespace nybble::generate {
namespace {

// In lower case: [TOOL_CALLS], <|python_tag|>, <|START_ACTION|>, <arg_key>; </think>, <|channel|>, <|inner_prefix|>.
constexpr std::array kCallSpellings = {"*tool*",    "*call*",     "*function*",   "*python_tag*",
                                       "*arg[s_]*", "*argument*", "*action*",     "*param*",
                                       "*invoke*",  "*plugin*",   "*interpreter*"};
constexpr std::array kReasoningSpellings = {"*think*",    "*thought*", "*reason*",  "*reflect*",
                                            "*solution*", "*inner_*",  "*scratch*", "*channel*"};
// Where there are channels, an answer is several messages, which these set apart.
constexpr std::array kChannelSpellings = {"<|start|>", "<|message|>", "<|constrain|>", "<|end|>"};

// What the template writes around turns that have no tools and no reasoning. It may refuse a system prompt.
std::string plain_renderings(const text::ChatTemplate& chat_template) {
  constexpr std::string_view kTurns =
      R"({"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}, {"role": "user", "content": "c"})";
  std::string texts;
  for (const std::string_view opening : {"", R"({"role": "system", "content": "s"}, )"}) {
    try {
      texts += chat_template.render({fmt::format("[{}{}]", opening, kTurns)}).text;
    } catch (const Error&) {
      continue;
    }
  }
  return texts;
}

}  // namespace

Markers find_markers(const text::Tokenizer& tokenizer, const text::ChatTemplate& chat_template) {
  const std::string plain = plain_renderings(chat_template);
  const bool has_channels = tokenizer.find("<|channel|>").has_value();
  Markers markers;
  for (text::TokenId token = 0; token < tokenizer.size(); ++token) {
    if (!tokenizer.is_special(token)) continue;
    const std::string spelling = tokenizer.bytes_of(token);
    const std::string lower = lower_case(spelling);
    const bool is_of_calls = matches_any(lower, kCallSpellings);
    if (is_of_calls) markers.of_calls.push_back(token);
    if (is_of_calls || matches_any(lower, kReasoningSpellings) ||
        (has_channels && matches_any(lower, kChannelSpellings)) ||
        (!plain.empty() && !contains(plain, spelling) && chat_template.mentions(spelling))) {
      markers.all.push_back(token);
    }
  }
  return markers;
}

}  // namespace nybble::generate
