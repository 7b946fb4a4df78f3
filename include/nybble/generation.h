#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "nybble/export.h"
#include "nybble/image.h"

namespace nybble {

using TokenId = int32_t;

/// One turn of a chat.
struct Message {
  /// "system", "user", "assistant", or another that the model's template knows, such as "tool".
  std::string role;
  std::string content;
  /// Empty, or a JSON object with the message's other members, such as "tool_calls". A "content" here, which may be a
  /// list of text parts or null, outranks the one above.
  std::string extra = {};
  /// For a vision-language model. They come before the text, or where a list of parts in `extra` has {"type": "image"}.
  std::vector<Image> images = {};
};

/// What a chat template is given beside the messages. Later releases add fields at the end.
struct TemplateOptions {
  /// Empty, or a JSON list of tool descriptions.
  std::string tools = {};
  /// Empty, or a JSON object of variables, such as {"enable_thinking": false}.
  std::string variables = {};
  /// "auto", "none", "required", or the name of the tool to call. Empty is "auto", but for a template that would drop
  /// the tools: with a choice, nybble describes them to the model itself, and without one it refuses them.
  std::string tool_choice = {};
  /// If there are any, only the tools of these names may be called.
  std::vector<std::string> allowed_tools = {};
  /// Whether an answer may hold several calls.
  bool parallel_tool_calls = true;
  /// The last message is the assistant's, and the answer goes on from its end.
  bool continue_final_message = false;
  /// An image that would take more tokens than this is shrunk.
  int64_t image_tokens = 4096;
};

enum class FinishReason : uint8_t {
  none,       ///< More pieces follow this one.
  stop,       ///< The model gave an end token, or a stop string.
  length,     ///< GenerateOptions::max_tokens was reached, the model's own limit, or the end of the context.
  cancelled,  ///< GenerateOptions::should_stop said so.
};

/// "none", "stop", "length" or "cancelled".
NYBBLE_API std::string_view name_of(FinishReason reason);

/// A call of a tool, or in a piece, the next part of one. Only a call's first part has its name.
struct ToolCall {
  std::string name = {};
  /// A JSON object that matches the tool's parameters, unless the answer was cut short.
  std::string arguments = {};
  /// Among the answer's calls.
  int64_t index = 0;
};

/// Natural logarithms of the model's own probabilities, before any penalty, temperature or constraint.
struct Logprobs {
  struct Entry {
    TokenId token = 0;
    float logprob = 0;
  };

  Entry chosen;
  /// The likeliest first.
  std::vector<Entry> likeliest = {};
};

/// Generated text, or one piece of it. The pieces add up to the whole.
struct Generation {
  /// Valid UTF-8, without the stop string, or special tokens other than a chat's markers of tool calls and reasoning.
  /// A piece's may be empty, or hold text from earlier tokens that might have begun a character or a stop string.
  std::string text;
  /// Without the end token.
  std::vector<TokenId> token_ids;
  FinishReason finish_reason = FinishReason::none;
  /// The prompt's length, and how much of it did not have to be read again.
  int64_t prompt_tokens = 0;
  int64_t cached_tokens = 0;
  /// How many tokens so far were right guesses, and took no step of their own. See Options::draft.
  int64_t drafted_tokens = 0;
  /// A chat's `text` in its parts, without the markers that set them apart. Any other text is all content.
  std::string reasoning = {};
  std::string content = {};
  std::vector<ToolCall> tool_calls = {};
  /// How many tokens so far were reasoning.
  int64_t reasoning_tokens = 0;
  /// One for each token, if GenerateOptions::logprobs asks for them.
  std::vector<Logprobs> logprobs = {};
  /// The stop string that ended the text, if one did.
  std::string stop_string = {};
};

/// A sampling field that is left out comes from the model's own settings. They apply as in transformers: the
/// penalty, the temperature, top-k, top-p, then min-p. Later releases add fields at the end.
struct GenerateOptions {
  /// It outranks the model's own limit. With neither, text may go on to the end of the context.
  std::optional<int64_t> max_tokens = {};
  /// 0 always takes the likeliest token. That is the default, unless the model or one of the next three asks to sample.
  std::optional<double> temperature = {};
  /// Keeps the k likeliest tokens; 0 keeps all.
  std::optional<int64_t> top_k = {};
  /// Keeps the fewest likeliest tokens whose probabilities add up to p; 1 keeps all.
  std::optional<double> top_p = {};
  /// Keeps the tokens that are at least p times as likely as the likeliest; 0 keeps all.
  std::optional<double> min_p = {};
  /// Above 1, it makes every token of the prompt and of the text so far less likely.
  std::optional<double> repetition_penalty = {};
  /// The same seed and logits give the same tokens on every platform. Without it, each call draws its own.
  std::optional<uint64_t> seed = {};
  /// The text ends just before the first of these that it holds.
  std::vector<std::string> stop = {};
  /// Goes on past end tokens, and the model's own stop strings.
  bool ignore_eos = false;
  /// Called on the caller's thread for each token. The last piece has a finish reason, and perhaps no token.
  std::function<void(const Generation& piece)> on_piece = {};
  /// Asked on the caller's thread before each token, and between the chunks of a prompt.
  std::function<bool()> should_stop = {};
  /// Taken from the logit of each token that the answer has so far: the first once, the second for each time.
  double presence_penalty = 0;
  double frequency_penalty = 0;
  /// Added to these tokens' logits.
  std::map<TokenId, float> logit_bias = {};
  /// Gives each token's log-probability, and those of this many of the likeliest, up to 20.
  std::optional<int64_t> logprobs = {};
  /// The content matches this JSON Schema, or this regular expression as a whole, unless it is cut short.
  std::string json_schema = {};
  std::string regex = {};
  /// A chat's reasoning is closed for it after this many tokens.
  std::optional<int64_t> reasoning_budget = {};
  /// Above 1, it searches for the likeliest text with this many beams, and gives all its pieces at the end. By default
  /// the model's settings decide, unless an option here asks for what beams cannot do, such as a temperature.
  std::optional<int64_t> beams = {};
};

}  // namespace nybble
