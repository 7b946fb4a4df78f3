#include "server/generation_job.h"

#include <algorithm>

#include "server/served_model.h"

namespace nybble::server {
namespace {

constexpr int64_t kMostAnswers = 128;

void check_room_in_context(const generate::Prompt& prompt, int64_t context, Dialect dialect) {
  if (std::ssize(prompt.tokens) < context) return;
  // Clients look for these words before they shorten a conversation.
  const std::string message =
      dialect == Dialect::anthropic
          ? fmt::format("prompt is too long: {} tokens > {} maximum for this context", prompt.tokens.size(),
                        context - 1)
          : fmt::format(
                "This model's maximum context length is {} tokens, and the prompt has {}, which leaves no room "
                "for an answer. Shorten it.",
                context, prompt.tokens.size());
  throw ApiError(400, message, "context_length_exceeded");
}

}  // namespace

GenerationJob::GenerationJob(RequestPointer request, GenerationOrder order, std::unique_ptr<Reply> reply)
    : request_(std::move(request)), reply_(std::move(reply)), is_streamed_(order.is_streamed) {
  const int64_t count = std::ssize(order.prompts) * order.choices;
  if (count > kMostAnswers)
    nybble::fail("the request asks for more than {} answers. Ask for fewer at once.", kMostAnswers);
  generate::check_generate_options(order.options);
  request_->place.value().widen_to(count);
  const std::shared_ptr<generate::Engine>& engine = request_->model->generator().engine();
  for (generate::Prompt& prompt : order.prompts) {
    check_room_in_context(prompt, engine->model().model->context(), request_->dialect);
    prompt.grammar = order.prompts.front().grammar;
    prompt.constrain(order.options);
    // The grammar stands for them now, and every answer would have a copy.
    order.options.json_schema.clear();
    order.options.regex.clear();
    for (int64_t choice = 0; choice < order.choices; ++choice) {
      GenerateOptions options = order.options;
      if (options.seed) *options.seed += choice;
      options.on_piece = [this, answer = std::ssize(streams_)](const Generation& piece) { on_piece(answer, piece); };
      streams_.push_back(std::make_unique<generate::Stream>(engine, prompt, std::move(options)));
    }
  }
  if (is_streamed_) request_->exchange->send_events("", false);
}

void GenerationJob::add_open_streams(std::vector<generate::Stream*>& streams, size_t room) {
  for (size_t index = 0; index < streams_.size() && room > 0; ++index) {
    if (streams_[index]->has_ended()) continue;
    streams.push_back(streams_[index].get());
    started_ = std::max(started_, index + 1);
    --room;
  }
}

void GenerationJob::on_piece(int64_t answer, const Generation& piece) {
  if (!std::exchange(has_first_piece_, true))
    request_->metrics.time_first_token(
        std::chrono::duration<double>(std::chrono::steady_clock::now() - request_->arrival).count());
  if (is_streamed_) events_ += reply_->events_for(answer, piece);
}

void GenerationJob::deliver() {
  for (size_t index = 0; index < started_; ++index) streams_[index]->take_pieces();
  if (std::ranges::all_of(streams_, &generate::Stream::has_ended)) return finish();
  if (!events_.empty()) request_->exchange->send_events(std::exchange(events_, {}), false);
}

void GenerationJob::finish() {
  std::vector<Generation> answers;
  answers.reserve(streams_.size());
  for (const auto& stream : streams_) request_->metrics.count_answer(answers.emplace_back(stream->finish()));
  if (is_streamed_) {
    events_ += reply_->last_events(answers);
    request_->place.reset();
    request_->exchange->send_events(std::move(events_), true);
  } else {
    request_->respond(reply_->whole(answers));
  }
  has_ended_ = true;
}

void GenerationJob::fail() {
  has_ended_ = true;
  const ApiError error = ApiError::current(500);
  is_streamed_ ? request_->exchange->send_events(events_ + reply_->failure_event(error), true)
               : request_->refuse(error);
}

void start_generation(const RequestPointer& request, GenerationOrder order, std::unique_ptr<Reply> reply) {
  GenerationRunner& runner = request->model->generator();
  runner.submit(std::make_unique<GenerationJob>(request, std::move(order), std::move(reply)));
}

}  // namespace nybble::server
