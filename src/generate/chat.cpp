#include "generate/chat.h"

#include <algorithm>

#include "generate/stream.h"

namespace nybble::generate {
namespace {

// An exchange runs from a user's message up to the next. What comes before the first, such as a system prompt, stays.
std::vector<Message> without_oldest_exchanges(const std::vector<Message>& messages, int64_t count) {
  std::vector<Message> kept;
  int64_t exchange = 0;
  for (const Message& message : messages) {
    if (message.role == "user") ++exchange;
    if (exchange == 0 || exchange > count) kept.push_back(message);
  }
  return kept;
}

}  // namespace

Chat::Chat(std::shared_ptr<Engine> engine, std::vector<Message> history, TemplateOptions template_options)
    : messages(std::move(history)), engine_(std::move(engine)), template_options_(std::move(template_options)) {
  engine_->model().prompter->chat_template();
}

Prompt Chat::prompt_with(std::vector<Message> history, const Message& next) const {
  history.push_back(next);
  return engine_->model().prompter->prompt_for_messages(history, template_options_);
}

Generation Chat::send(Message message, const GenerateOptions& options) {
  Generation answer = Stream(engine_, prompt_with(messages, message), options).finish();
  if (answer.finish_reason == FinishReason::cancelled && answer.token_ids.empty()) return answer;
  messages.push_back(std::move(message));
  messages.push_back({"assistant", answer.text});
  return answer;
}

int64_t Chat::make_room(const Message& next, int64_t room, int64_t context) {
  const auto left_without = [&](int64_t count) {
    return context - std::ssize(prompt_with(without_oldest_exchanges(messages, count), next).tokens);
  };
  int64_t enough = std::ranges::count(messages, "user", &Message::role);
  if (enough == 0 || left_without(0) >= room || left_without(enough) <= 0) return 0;
  // Each trial tokenises all that is kept, so they are few.
  for (int64_t too_few = 0; enough - too_few > 1;) {
    const int64_t middle = (too_few + enough) / 2;
    (left_without(middle) >= room ? enough : too_few) = middle;
  }
  messages = without_oldest_exchanges(messages, enough);
  return enough;
}

}  // namespace nybble::generate
