#pragma once

#include <string>
#include <vector>

#include "generate/engine.h"

namespace nybble::generate {

// A conversation. For one thread at a time.
class Chat {
 public:
  // Throws if the model has no chat template.
  Chat(std::shared_ptr<Engine> engine, std::vector<Message> history, TemplateOptions template_options);

  std::vector<Message> messages;

  // Adds the message and its answer. If it throws, or is cancelled before the first token, it adds neither.
  Generation send(Message message, const GenerateOptions& options);

  // Forgets the fewest of the oldest exchanges that leave `room` of `context` tokens for the answer to `next`, or
  // else all of them, and gives their number. It forgets nothing if `next` would not fit even alone.
  int64_t make_room(const Message& next, int64_t room, int64_t context);

 private:
  Prompt prompt_with(std::vector<Message> history, const Message& next) const;

  std::shared_ptr<Engine> engine_;
  TemplateOptions template_options_;
};

}  // namespace nybble::generate
