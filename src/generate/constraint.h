#pragma once

#include <deque>
#include <map>
#include <optional>
#include <span>

#include "answers/answer_parser.h"
#include "generate/prompter.h"
#include "grammar/token_index.h"

namespace nybble::generate {

// Holds one answer to its prompt's grammar, and its reasoning to a budget. What it allows and fixes depends only on
// the tokens so far.
class Constraint {
 public:
  // The prompter must outlive it. Throws if the answer has been begun against the grammar.
  Constraint(const Prompter& prompter, const Prompt& prompt, std::vector<TokenId> end_tokens,
             std::optional<int64_t> reasoning_budget);

  // The next token, where the text leaves no choice.
  std::optional<TokenId> fixed_token();
  // Bans the tokens that cannot come next.
  void apply(std::span<float> logits);
  // Not for an end token.
  void advance(TokenId token);
  // Nothing more can follow.
  bool is_complete() const { return matcher_ && !matcher_->can_go_on(state_); }

 private:
  std::string bytes_of(TokenId token, bool is_first) const;
  const grammar::TokenMask& mask();
  std::vector<TokenId> tokens_for(const std::string& text) const;

  const Prompter* prompter_;
  std::vector<TokenId> end_tokens_;
  std::vector<TokenId> markers_;
  bool is_at_start_;
  std::optional<TokenId> latest_;
  std::deque<TokenId> fixed_;

  std::optional<grammar::Matcher> matcher_;
  grammar::Matcher::State state_ = grammar::Matcher::kDead;
  std::map<std::pair<grammar::Matcher::State, bool>, grammar::TokenMask> masks_;

  // While there is a budget.
  std::optional<answers::AnswerParser> parser_;
  int64_t reasoning_left_ = 0;
  std::string reasoning_end_;
};

}  // namespace nybble::generate
