#include "generate/constraint.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "text/utf8.h"

namespace nybble::generate {
namespace {

constexpr size_t kMostMasks = 64;
constexpr size_t kMostFixedBytes = 512;

}  // namespace

Constraint::Constraint(const Prompter& prompter, const Prompt& prompt, std::vector<TokenId> end_tokens,
                       std::optional<int64_t> reasoning_budget)
    : prompter_(&prompter),
      end_tokens_(std::move(end_tokens)),
      markers_(prompt.markers),
      is_at_start_(prompt.ends_before_text) {
  const answers::AnswerRules& rules = prompt.rules;
  if (prompt.grammar) {
    prompter.token_index();
    state_ = matcher_.emplace(prompt.grammar).start();
    if (rules.begun && rules.has_structured_content && !rules.must_call) state_ = matcher_->next(state_, *rules.begun);
    if (state_ == grammar::Matcher::kDead)
      fail("the last message starts no text that matches the schema or pattern. Change one of them.");
  }
  if (reasoning_budget && rules.reasoning != answers::AnswerRules::Reasoning::none) {
    parser_.emplace(answers::AnswerRules{rules.format, rules.reasoning});
    reasoning_left_ = *reasoning_budget;
    reasoning_end_ = rules.format->reasoning_closing;
  }
}

std::string Constraint::bytes_of(TokenId token, bool is_first) const {
  const text::Tokenizer& tokenizer = prompter_->tokenizer();
  const bool is_silent = tokenizer.is_special(token) && std::ranges::count(markers_, token) == 0;
  return is_silent ? "" : tokenizer.bytes_of(token, is_first);
}

// As the tokenizer would cut the text after the latest token. None if it would not cut between the two.
std::vector<TokenId> Constraint::tokens_for(const std::string& text) const {
  const std::string before = latest_ ? bytes_of(*latest_, false) : "";
  const std::vector<TokenId> all = prompter_->tokenizer().encode(before + text, {.add_special = false});
  std::string_view missing = text;
  auto first = all.end();
  while (first != all.begin() && !missing.empty()) {
    const TokenId token = *--first;
    const std::string bytes = bytes_of(token, is_at_start_ && first == all.begin());
    if (bytes.empty() || !missing.ends_with(bytes) || std::ranges::count(end_tokens_, token) != 0) return {};
    missing.remove_suffix(bytes.size());
  }
  const bool is_whole = missing.empty() && (!is_at_start_ || first == all.begin());
  return {is_whole ? first : all.end(), all.end()};
}

std::optional<TokenId> Constraint::fixed_token() {
  const bool is_over_budget = parser_ && reasoning_left_ <= 0 && parser_->is_reasoning() && !parser_->is_in_marker();
  if (fixed_.empty() && is_over_budget &&
      (!matcher_ || matcher_->next(state_, reasoning_end_) != grammar::Matcher::kDead)) {
    const std::vector<TokenId> tokens = tokens_for(reasoning_end_);
    fixed_.assign(tokens.begin(), tokens.end());
  }
  if (fixed_.empty() && matcher_) {
    std::string text = matcher_->fixed_bytes(state_, kMostFixedBytes);
    text.resize(text::valid_utf8_size(text));
    if (text.empty()) return std::nullopt;
    const std::vector<TokenId> tokens = tokens_for(text);
    fixed_.assign(tokens.begin(), tokens.end());
    // The model may want a longer last token, which runs on into what it is free to choose.
    if (!fixed_.empty() && matcher_->can_go_on(matcher_->next(state_, text))) fixed_.pop_back();
  }
  return fixed_.empty() ? std::nullopt : std::optional(fixed_.front());
}

const grammar::TokenMask& Constraint::mask() {
  if (const auto known = masks_.find({state_, is_at_start_}); known != masks_.end()) return known->second;
  grammar::Matcher& matcher = matcher_.value();
  grammar::TokenMask mask =
      prompter_->token_index().allowed(matcher, state_, is_at_start_ && prompter_->drops_first_space());
  for (const TokenId token : markers_) {
    const std::string bytes = bytes_of(token, is_at_start_);
    if (!bytes.empty() && matcher.next(state_, bytes) != grammar::Matcher::kDead) mask.allow(token);
  }
  for (const TokenId token : end_tokens_) mask.set(token, matcher.accepts(state_));
  if (masks_.size() == kMostMasks) masks_.clear();
  return masks_.emplace(std::pair(state_, is_at_start_), std::move(mask)).first->second;
}

void Constraint::apply(std::span<float> logits) {
  if (!matcher_) return;
  const grammar::TokenMask& allowed = mask();
  allowed.apply(logits);
  const auto is_open = [](float logit) { return !std::isinf(logit); };
  if (std::ranges::any_of(logits, is_open)) return;
  // The grammar outranks the model's own rules, such as one against repeats.
  std::ranges::fill(logits, 0.0F);
  allowed.apply(logits);
  if (std::ranges::none_of(logits, is_open)) fail("its vocabulary cannot spell what the schema or pattern needs next.");
}

void Constraint::advance(TokenId token) {
  const std::string bytes = bytes_of(token, std::exchange(is_at_start_, false));
  latest_ = token;
  if (!fixed_.empty()) fixed_.pop_front();
  if (parser_) {
    reasoning_left_ -= parser_->is_reasoning() ? 1 : 0;
    Generation piece = {.text = bytes};
    parser_->split(piece);
  }
  if (!matcher_) return;
  state_ = matcher_->next(state_, bytes);
  NYBBLE_ASSERT(state_ != grammar::Matcher::kDead);
  if (!matcher_->is_large()) return;
  state_ = matcher_->keep_only(state_);
  masks_.clear();
}

}  // namespace nybble::generate
