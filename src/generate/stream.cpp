#include "generate/stream.h"

#include <algorithm>

#include "base/error.h"
#include "generate/scheduler.h"

namespace nybble {

std::string_view name_of(FinishReason reason) {
  constexpr std::string_view kNames[] = {"none", "stop", "length", "cancelled"};
  return kNames[static_cast<size_t>(reason)];
}

namespace generate {
namespace {

PieceText piece_text_for(const TextModel& model, const Prompt& prompt, const GenerateOptions& options) {
  check_generate_options(options);
  std::vector<TokenId> markers = prompt.markers;
  std::erase_if(markers, [&](TokenId token) { return std::ranges::count(model.config.end_tokens, token) != 0; });
  return {model.prompter->tokenizer(), model.config.stops_for(options), prompt.ends_before_text, std::move(markers)};
}

answers::AnswerParser parser_for(Prompt& prompt, const GenerateOptions& options) {
  prompt.constrain(options);
  return answers::AnswerParser(prompt.rules);
}

}  // namespace

Stream::Stream(std::shared_ptr<Engine> engine, Prompt prompt, GenerateOptions options)
    : engine_(std::move(engine)),
      options_(std::move(options)),
      text_(piece_text_for(engine_->model(), prompt, options_)),
      parser_(parser_for(prompt, options_)),
      whole_{.prompt_tokens = prompt.given_tokens()},
      unsubmitted_(std::in_place, engine_->model(), std::move(prompt), options_),
      most_tokens_(unsubmitted_->most_tokens()) {
  whole_.prompt_tokens = std::max(whole_.prompt_tokens, unsubmitted_->prompt_length());  // An empty one gets a BOS.
}

Stream::~Stream() {
  if (ticket_) engine_->abandon(*ticket_);
}

Engine::Ticket* Stream::ticket() {
  if (unsubmitted_) ticket_ = engine_->submit(*std::move(unsubmitted_));
  unsubmitted_.reset();
  return ticket_.get();
}

std::optional<Generation> Stream::ready_piece() {
  if (tokens_read_ == news_.tokens.size()) {
    news_ = engine_->take(*ticket());
    tokens_read_ = 0;
    whole_.cached_tokens = news_.cached_tokens;
    whole_.drafted_tokens = news_.drafted_tokens;
  }
  if (tokens_read_ == news_.tokens.size()) {
    if (news_.failure) std::rethrow_exception(news_.failure);
    if (!news_.has_ended()) return std::nullopt;
    return add_piece({.finish_reason = news_.finish_reason});
  }
  const TokenId token = news_.tokens[tokens_read_];
  Generation piece = {.text = text_.push(token), .token_ids = {token}};
  if (!news_.logprobs.empty()) piece.logprobs = {std::move(news_.logprobs[tokens_read_])};
  ++tokens_read_;
  if (std::ssize(whole_.token_ids) + 1 == most_tokens_) piece.finish_reason = news_.finish_reason;
  if (text_.is_stopped()) piece.finish_reason = FinishReason::stop;
  return add_piece(std::move(piece));
}

Generation Stream::add_piece(Generation piece) {
  if (piece.finish_reason != FinishReason::none) {
    piece.text += text_.finish();
    whole_.stop_string = piece.stop_string = text_.stop_string();
    if (ticket_) engine_->abandon(*std::exchange(ticket_, nullptr));
  }
  const bool was_reasoning = parser_.is_reasoning();
  parser_.split(piece);
  answers::add_parts(piece, whole_);
  if (was_reasoning || parser_.is_reasoning()) whole_.reasoning_tokens += std::ssize(piece.token_ids);
  whole_.logprobs.insert(whole_.logprobs.end(), piece.logprobs.begin(), piece.logprobs.end());
  piece.reasoning_tokens = whole_.reasoning_tokens;
  piece.prompt_tokens = whole_.prompt_tokens;
  piece.cached_tokens = whole_.cached_tokens;
  piece.drafted_tokens = whole_.drafted_tokens;
  whole_.text += piece.text;
  whole_.token_ids.insert(whole_.token_ids.end(), piece.token_ids.begin(), piece.token_ids.end());
  whole_.finish_reason = piece.finish_reason;
  if (options_.on_piece) options_.on_piece(piece);
  return piece;
}

std::optional<Generation> Stream::next() {
  while (!has_ended()) {
    if (is_cancelled()) return add_piece({.finish_reason = FinishReason::cancelled});
    Engine::Ticket* const awaited = ticket();
    if (tokens_read_ == news_.tokens.size()) engine_->advance({&awaited, 1});
    if (std::optional<Generation> piece = ready_piece()) return piece;
  }
  return std::nullopt;
}

const Generation& Stream::finish() {
  while (!has_ended()) next();
  return whole_;
}

void Stream::step_all(std::span<Stream* const> streams) {
  for (Stream* stream : streams) {
    if (!stream->has_ended() && stream->is_cancelled()) stream->add_piece({.finish_reason = FinishReason::cancelled});
  }
  std::vector<Engine::Ticket*> awaited;
  for (Stream* stream : streams) {
    if (!stream->has_ended()) awaited.push_back(stream->ticket());
  }
  if (!awaited.empty()) streams.front()->engine_->advance(awaited);
}

void Stream::take_pieces() {
  while (!has_ended() && ready_piece()) {
  }
}

void Stream::finish_all(std::span<Stream* const> streams) {
  if (std::ranges::any_of(streams, [&](const Stream* stream) { return stream->engine_ != streams.front()->engine_; }))
    fail("the streams belong to different models. Finish each model's apart.");
  // Only as many as can run are submitted, so that a step's cost does not grow with the list.
  std::vector<Stream*> open;
  while (!streams.empty() || !open.empty()) {
    for (; !streams.empty() && std::ssize(open) < Scheduler::kMostRunning; streams = streams.subspan(1))
      open.push_back(streams.front());
    step_all(open);
    for (Stream* stream : open) stream->take_pieces();
    std::erase_if(open, [](const Stream* stream) { return stream->has_ended(); });
  }
}

}  // namespace generate
}  // namespace nybble
