#include "llm/chat.h"

#include <algorithm>

namespace nybble::llm {
namespace {

// An exchange runs from a user's message up to the next. What comes before the first, such as a system prompt, stays.
bool erase_oldest_exchange(std::vector<Message>& messages) {
  const auto is_users = [](const Message& message) { return message.role == "user"; };
  const auto first = std::find_if(messages.begin(), messages.end(), is_users);
  if (first == messages.end()) return false;
  messages.erase(first, std::find_if(first + 1, messages.end(), is_users));
  return true;
}

}  // namespace

Chat::Chat(const TextModel& model, std::vector<Message> history, TemplateOptions template_options)
    : messages(std::move(history)),
      prompter_(model.prompter),
      context_(model.model->context()),
      template_options_(std::move(template_options)),
      generator_(model) {
  prompter_->chat_template();
}

Prompt Chat::prompt_with(std::vector<Message> history, const Message& next) const {
  history.push_back(next);
  return prompter_->render(history, template_options_).prompt;
}

Generation Chat::send(Message message, const GenerateOptions& options) {
  Generation answer = generator_.generate(prompt_with(messages, message), options);
  if (answer.finish_reason == FinishReason::cancelled && answer.token_ids.empty()) return answer;
  messages.push_back(std::move(message));
  messages.push_back({"assistant", answer.text});
  return answer;
}

int64_t Chat::make_room(const Message& next, int64_t room) {
  std::vector<Message> kept = messages;
  const auto left = [&] { return context_ - std::ssize(prompt_with(kept, next).tokens); };
  int64_t forgotten = 0;
  while (left() < room && erase_oldest_exchange(kept)) ++forgotten;
  if (forgotten == 0 || left() <= 0) return 0;
  messages = std::move(kept);
  return forgotten;
}

}  // namespace nybble::llm
