#pragma once

#include <memory>
#include <optional>
#include <span>

#include "answers/answer_parser.h"
#include "generate/engine.h"
#include "generate/piece_text.h"

namespace nybble::generate {

// A client of the engine: one request, read as pieces of text. The options' callbacks run on the thread that reads.
// For one thread at a time. Its request joins the engine when it is first read, and leaves when this is destroyed.
class Stream {
 public:
  // Throws for a prompt or options that do not suit the model.
  Stream(std::shared_ptr<Engine> engine, Prompt prompt, GenerateOptions options);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  // Waits for a piece, and gives nothing after the last.
  std::optional<Generation> next();
  // Waits for the rest, and gives the whole.
  const Generation& finish();
  // The same for streams of one engine, which share steps.
  static void finish_all(std::span<Stream* const> streams);
  // For a caller that runs many by itself: first one step for them all, and then each one's pieces so far, which go to
  // its `on_piece`. Only the second throws for a request that has failed.
  static void step_all(std::span<Stream* const> streams);
  void take_pieces();

  bool has_ended() const { return whole_.finish_reason != FinishReason::none; }

 private:
  bool is_cancelled() const { return most_tokens_ > 0 && options_.should_stop && options_.should_stop(); }
  Engine::Ticket* ticket();
  // Nothing unless the engine has given a token or ended the request.
  std::optional<Generation> ready_piece();
  Generation add_piece(Generation piece);

  std::shared_ptr<Engine> engine_;
  GenerateOptions options_;
  PieceText text_;
  answers::AnswerParser parser_;
  Generation whole_;
  std::optional<Request> unsubmitted_;
  int64_t most_tokens_;
  std::shared_ptr<Engine::Ticket> ticket_;
  Progress news_;
  size_t tokens_read_ = 0;  // Of those in `news_`.
};

}  // namespace nybble::generate
