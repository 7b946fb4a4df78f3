#include "llm/generator.h"

#include <algorithm>
#include <random>

#include "base/error.h"
#include "llm/text_stream.h"

namespace nybble {

std::string_view name_of(FinishReason reason) {
  constexpr std::string_view kNames[] = {"none", "stop", "length", "cancelled"};
  return kNames[static_cast<size_t>(reason)];
}

namespace llm {
namespace {

uint64_t fresh_seed() {
  std::random_device device;
  return uint64_t{device()} << 32 | device();
}

}  // namespace

Generator::Generator(TextModel model)
    : text_model_(std::move(model)),
      decoder_(text_model_.model),
      sequence_(text_model_.model),
      logits_(text_model_.model->decoder()->vocabulary) {}

int64_t Generator::cached_prefix(std::span<const TokenId> tokens) const {
  return std::ranges::mismatch(tokens, sequence_.tokens()).in1 - tokens.begin();
}

void Generator::complete_and_check(std::vector<TokenId>& prompt) const {
  const runtime::Model& model = *text_model_.model;
  const std::string& name = model.source().name;
  if (prompt.empty()) {
    if (!text_model_.config.bos)
      fail("{}: the prompt is empty, and there is no BOS token to start from. Give one.", name);
    prompt.push_back(*text_model_.config.bos);
  }
  if (std::ssize(prompt) > model.context()) {
    const int64_t most = model.decoder()->context;
    fail("{}: the prompt has {} tokens, but the context holds {}. Shorten it{}.", name, prompt.size(), model.context(),
         model.context() < most ? fmt::format(", or raise --context, up to {}", most) : "");
  }
  for (const TokenId token : prompt) {
    if (token < 0 || token >= std::ssize(logits_)) {
      fail(
          "{}: the prompt has the token {}, but the model's vocabulary has {}. Check that the tokenizer is the model's "
          "own.",
          name, token, logits_.size());
    }
  }
}

std::vector<std::string> Generator::stops_for(const GenerateOptions& options) const {
  std::vector<std::string> stops = options.ignore_eos ? std::vector<std::string>() : text_model_.config.stop_strings;
  stops.insert(stops.end(), options.stop.begin(), options.stop.end());
  return stops;
}

// Most special tokens add no text, so a stop string that spells one is matched by its id.
std::vector<TokenId> Generator::end_tokens_for(const GenerateOptions& options) const {
  const text::Tokenizer& tokenizer = text_model_.prompter->tokenizer();
  std::vector<TokenId> tokens = options.ignore_eos ? std::vector<TokenId>() : text_model_.config.end_tokens;
  for (const std::string& stop : stops_for(options)) {
    if (const std::optional<TokenId> token = tokenizer.find(stop); token && tokenizer.is_special(*token))
      tokens.push_back(*token);
  }
  return tokens;
}

TokenId Generator::choose_token(Sampler& sampler, const TextSoFar& text) {
  const TokenRules& rules = text_model_.config.rules;
  return in_context(text_model_.model->source().name, [&] {
    rules.add_biases(text, logits_);
    sampler.penalize(logits_);
    rules.constrain(text, logits_);
    return sampler.choose(logits_);
  });
}

Generation Generator::generate(Prompt prompt, const GenerateOptions& options) {
  const runtime::Model& model = *text_model_.model;
  check_generate_options(options);
  complete_and_check(prompt.tokens);
  const int64_t length = std::ssize(prompt.tokens);
  const GenerationConfig& config = text_model_.config;
  const std::optional<int64_t> limit = config.most_tokens_for(options, length);
  const int64_t most_tokens = std::min(limit.value_or(model.context()), model.context() - length);
  TextSoFar text = {.prompt_length = length, .end_tokens = config.end_tokens};
  if (limit == most_tokens) text.last_length = length + most_tokens;
  const std::vector<TokenId> end_tokens = end_tokens_for(options);
  std::erase_if(prompt.markers, [&](TokenId token) { return std::ranges::count(config.end_tokens, token) != 0; });
  TextStream stream(text_model_.prompter->tokenizer(), stops_for(options), prompt.ends_before_text, prompt.markers);
  Sampler sampler(config.sampling_for(options), options.seed ? *options.seed : fresh_seed(), std::ssize(logits_));
  for (const TokenId token : prompt.tokens) sampler.remember(token);

  // The last token is always read, for its logits.
  sequence_.truncate(std::min(cached_prefix(prompt.tokens), length - 1));
  Generation whole = {.prompt_tokens = length, .cached_tokens = sequence_.length()};
  Generation piece = whole;
  std::span<const TokenId> unread = std::span(prompt.tokens).subspan(sequence_.length());

  const auto add_token = [&] {
    const runtime::Advance advance = {&sequence_, unread, logits_};
    if (options.should_stop && options.should_stop()) return FinishReason::cancelled;
    if (!decoder_.advance({&advance, 1}, options.should_stop)) return FinishReason::cancelled;
    text.tokens = sequence_.tokens();
    const TokenId token = choose_token(sampler, text);
    if (whole.token_ids.empty()) prompt.check_first_token(token, model.source().name);
    if (std::ranges::count(end_tokens, token) != 0) return FinishReason::stop;
    sampler.remember(token);
    whole.token_ids.push_back(token);
    unread = std::span(whole.token_ids).last(1);
    piece.token_ids.push_back(token);
    piece.text = stream.push(token);
    if (stream.is_stopped()) return FinishReason::stop;
    return std::ssize(whole.token_ids) == most_tokens ? FinishReason::length : FinishReason::none;
  };

  while (whole.finish_reason == FinishReason::none) {
    piece.text.clear();
    piece.token_ids.clear();
    piece.finish_reason = most_tokens == 0 ? FinishReason::length : add_token();
    if (piece.finish_reason != FinishReason::none) piece.text += stream.finish();
    whole.text += piece.text;
    whole.finish_reason = piece.finish_reason;
    if (options.on_piece) options.on_piece(piece);
  }
  return whole;
}

}  // namespace llm
}  // namespace nybble
