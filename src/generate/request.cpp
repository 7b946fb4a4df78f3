#include "generate/request.h"

#include <algorithm>
#include <random>

#include "base/error.h"
#include "generate/logprobs.h"

namespace nybble::generate {
namespace {

uint64_t fresh_seed() {
  std::random_device device;
  return uint64_t{device()} << 32 | device();
}

void complete_and_check(const TextModel& text_model, Prompt& whole) {
  const runtime::Model& model = *text_model.model;
  const DecoderInfo& info = model.decoder().value();
  std::vector<TokenId>& prompt = whole.tokens;
  if (!whole.images.empty() && !info.vision.exists()) fail("{}", info.vision.lack);
  if (info.encoder && !info.encoder->reads_tokens && !whole.token_rules)
    fail("it takes speech, and not a text. Use transcribe.");
  if (prompt.empty()) {
    if (!text_model.config.bos) fail("the prompt is empty, and there is no BOS token to start from. Give one.");
    prompt.push_back(*text_model.config.bos);
  }
  if (std::ssize(prompt) > model.context()) {
    fail("the prompt has {} tokens, but the context holds {}. Shorten it{}.", prompt.size(), model.context(),
         model.context() < info.context ? fmt::format(", or raise --context, up to {}", info.context) : "");
  }
  for (const TokenId token : prompt) runtime::check_token(info, token);
}

// Most special tokens add no text, so a stop string that spells one is matched by its id.
std::vector<TokenId> end_tokens_for(const TextModel& model, const GenerateOptions& options) {
  const text::Tokenizer& tokenizer = model.prompter->tokenizer();
  std::vector<TokenId> tokens = options.ignore_eos ? std::vector<TokenId>() : model.config.end_tokens;
  for (const std::string& stop : model.config.stops_for(options)) {
    if (const std::optional<TokenId> token = tokenizer.find(stop); token && tokenizer.is_special(*token))
      tokens.push_back(*token);
  }
  return tokens;
}

// Where a later prompt is likely to part from this one: after the system prompt, before the last message and after it.
// A prompt that is no chat may come again.
void mark_messages(runtime::Sequence& sequence, std::span<const TokenId> end_tokens) {
  std::vector<int64_t> ends;
  for (int64_t position = 1; position < sequence.length(); ++position) {
    if (std::ranges::count(end_tokens, sequence.tokens()[position - 1]) != 0) ends.push_back(position);
  }
  if (ends.empty()) ends.push_back(sequence.length() - 1);
  for (size_t index = 0; index < ends.size(); ++index) {
    if (index == 0 || index + 2 >= ends.size()) sequence.mark(ends[index]);
  }
}

// An answer that must match something is of no use if its reasoning takes all the tokens.
std::optional<int64_t> reasoning_budget_for(const Prompt& prompt, const GenerateOptions& options, int64_t most_tokens) {
  constexpr int64_t kRoomForContent = 512;
  if (options.reasoning_budget || !(prompt.rules.must_call || prompt.rules.has_structured_content))
    return options.reasoning_budget;
  return most_tokens - std::min(most_tokens * 3 / 4, kRoomForContent);
}

}  // namespace

Request::Request(const TextModel& model, Prompt prompt, const GenerateOptions& options)
    : model_(model),
      prompt_(std::move(prompt)),
      sampling_(model.config.sampling_for(options)),
      seed_(options.seed ? *options.seed : fresh_seed()),
      end_tokens_(end_tokens_for(model, options)),
      logprobs_(options.logprobs),
      beams_(model.config.beams_for(options)) {
  const DecoderInfo& info = model.model->decoder().value();
  in_context(model.model->source().name, [&] { complete_and_check(model, prompt_); });
  if (info.encoder) make_sequence();  // It checks the encoder's input.
  in_context("logit_bias", [&] {
    for (const auto& [token, bias] : options.logit_bias) runtime::check_token(info, token);
  });
  const int64_t room = model.model->context() - prompt_length();
  const std::optional<int64_t> limit = model.config.most_tokens_for(options, prompt_length());
  most_tokens_ = std::min(limit.value_or(room), room);
  text_ = {.prompt_length = prompt_length(), .end_tokens = model.config.end_tokens};
  if (limit == most_tokens_) text_.last_length = prompt_length() + most_tokens_;
  if (most_tokens_ == 0) progress_.finish_reason = FinishReason::length;
  prompt_.constrain(options);
  if (prompt_.grammar || options.reasoning_budget) {
    std::vector<TokenId> endings = end_tokens_;
    std::erase_if(endings, [&](TokenId token) { return token < 0 || token >= info.vocabulary; });
    // An end token that ends nothing adds no text either.
    for (const TokenId token : model.config.end_tokens) std::erase(prompt_.markers, token);
    constraint_.emplace(*model.prompter, prompt_, std::move(endings),
                        reasoning_budget_for(prompt_, options, most_tokens_));
    if (constraint_->is_complete()) progress_.finish_reason = FinishReason::stop;
  }
  if (constraint_ || !prompt_.required_openings.empty()) {
    if (options.beams > 1) fail("beam search cannot call tools. Leave out one or the other.");
    beams_.count = 1;
  }
}

runtime::Sequence Request::make_sequence() const {
  runtime::Sequence sequence(model_.model, prompt_.encoding);
  const std::span<const TokenId> tokens = prompt_.tokens;
  for (const auto& [position, rows] : prompt_.images) {
    sequence.append(tokens.first(position).subspan(sequence.length()));
    sequence.append_image(rows, tokens[position]);
  }
  sequence.append(tokens.subspan(sequence.length()));
  sequence.append(progress_.tokens);
  return sequence;
}

void Request::begin_search() { search_.emplace(beams_, make_sequence(), most_tokens_, end_tokens_); }

void Request::take_beam_logits(std::span<float> logits) {
  const auto rules = [&](std::span<const TokenId> text, std::span<float> scores) {
    text_.tokens = text;
    model_.config.rules.add_biases(text_, scores);
    if (sampling_.repetition_penalty != 1 || !sampling_.logit_bias.empty()) {
      Sampler penalties(sampling_, seed_, std::ssize(scores));
      for (const TokenId token : text) penalties.remember(token);
      penalties.penalize(scores);
    }
    apply_rules(scores);
  };
  const BeamSearch::Answer* const answer =
      in_context(model_.model->source().name, [&] { return search_.value().choose(logits, rules); });
  if (answer == nullptr) return;
  progress_.tokens = answer->tokens;
  const bool has_end_token = std::ranges::count(end_tokens_, progress_.tokens.back()) != 0;
  if (has_end_token) progress_.tokens.pop_back();
  progress_.finish_reason = has_end_token ? FinishReason::stop : FinishReason::length;
}

void Request::apply_rules(std::span<float> logits) const {
  prompt_.token_rules ? prompt_.token_rules(text_, logits) : model_.config.rules.constrain(text_, logits);
}

void Request::start(runtime::Sequence sequence) {
  if (!sampler_) {
    sampler_.emplace(sampling_, seed_, model_.model->decoder().value().vocabulary);
    for (const TokenId token : prompt_.tokens) sampler_->remember(token);
    progress_.cached_tokens = sequence.cached();
  }
  mark_messages(sequence, model_.config.end_tokens);
  running_ = Running{std::move(sequence)};
}

void Request::release() {
  running_.reset();
  if (!progress_.has_ended()) return;
  sampler_.reset();
  search_.reset();
  prompt_.encoding.reset();
  prompt_.images.clear();
  constraint_.reset();
}

void Request::guess(int64_t most, Guessing& guessing) {
  if (progress_.tokens.empty()) return;
  Running& running = running_.value();
  most = std::min({most, running.sequence.room_for_guesses(), most_tokens_ - std::ssize(progress_.tokens) - 1});
  running.sequence.append_guesses(running.drafter.guess(running.sequence.tokens(), sampler_.value(), most, guessing));
}

TokenId Request::choose(std::span<const TokenId> text, std::span<float> logits) {
  Sampler& sampler = sampler_.value();
  text_.tokens = text;
  if (logprobs_) raw_logits_.assign(logits.begin(), logits.end());
  if (const std::optional<TokenId> fixed = constraint_ ? constraint_->fixed_token() : std::nullopt) return *fixed;
  return in_context(model_.model->source().name, [&] {
    model_.config.rules.add_biases(text_, logits);
    sampler.penalize(logits);
    apply_rules(logits);
    if (constraint_) constraint_->apply(logits);
    return sampler.choose(logits);
  });
}

bool Request::add_token(TokenId token) {
  Running& running = running_.value();
  if (progress_.tokens.empty()) {
    prompt_.check_first_token(token, model_.model->source().name);
    const std::span<const PageSet> whole_pages = running.sequence.pages().first(prompt_length() / kPagePositions);
    running.prompt_pages.assign(whole_pages.begin(), whole_pages.end());
  }
  if (std::ranges::count(end_tokens_, token) != 0) {
    progress_.finish_reason = FinishReason::stop;
    return false;
  }
  runtime::check_token(model_.model->decoder().value(), token);
  progress_.tokens.push_back(token);
  if (logprobs_) progress_.logprobs.push_back(logprobs_of(raw_logits_, token, *logprobs_));
  if (std::ssize(progress_.tokens) == most_tokens_) progress_.finish_reason = FinishReason::length;
  if (constraint_) {
    constraint_->advance(token);
    if (constraint_->is_complete()) progress_.finish_reason = FinishReason::stop;
  }
  sampler_.value().remember_answered(token);
  running.drafter.learn(token);
  return !progress_.has_ended();
}

// They are then read in one step. Log-probabilities need a row of logits for each, so with those they come one by one.
void Request::append_fixed_tokens() {
  if (!constraint_ || logprobs_) return;
  runtime::Sequence& sequence = running_.value().sequence;
  for (int64_t room = sequence.room_for_guesses(); room > 0; --room) {
    const std::optional<TokenId> token = constraint_->fixed_token();
    if (!token || !add_token(*token)) return;
    sequence.append({&*token, 1});
  }
}

void Request::take_logits(std::span<float> logits) {
  runtime::Sequence& sequence = running_.value().sequence;
  const std::span<const TokenId> text = sequence.tokens();
  const int64_t vocabulary = std::ssize(logits) / (1 + sequence.guesses());
  const int64_t known = sequence.length() - sequence.guesses();
  for (int64_t row = 0;; ++row) {
    const TokenId token = choose(text.first(known + row), logits.subspan(row * vocabulary, vocabulary));
    const bool goes_on = add_token(token);
    if (!goes_on || row == sequence.guesses() || text[known + row] != token) {
      sequence.keep_guesses(row);
      if (!goes_on) return;
      sequence.append({&token, 1});
      return append_fixed_tokens();
    }
    ++progress_.drafted_tokens;
  }
}

void Request::cancel() {
  if (!progress_.has_ended()) progress_.finish_reason = FinishReason::cancelled;
}

}  // namespace nybble::generate
