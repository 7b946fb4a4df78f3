#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "formats/model_source.h"
#include "text/marked_text.h"

namespace nybble::text {

// Each part is JSON text, so that key order and number spellings reach the template as they would from Python.
struct Conversation {
  std::string messages;          // A list of objects, each with a "role".
  std::string tools = "null";    // A list of tool descriptions.
  std::string variables = "{}";  // More for the template, such as {"enable_thinking": false}.
  bool add_generation_prompt = true;
  bool has_images = false;  // Only then may a content have parts of {"type": "image"}.
};

// A model's own Jinja template, rendered as transformers does. Immutable; copies share it.
class ChatTemplate {
 public:
  // Nothing if the model has no template. Errors name the file, the line and any construct that is not supported.
  static std::optional<ChatTemplate> load(const ModelSource& source);

  // Marks as literal whatever came from a message that is not the assistant's, or from a tool's description.
  MarkedText render(const Conversation& conversation) const;

  // Whether the source of any of the model's templates has this text in it.
  bool mentions(std::string_view text) const;

 private:
  struct Parts;
  explicit ChatTemplate(std::shared_ptr<const Parts> parts) : parts_(std::move(parts)) {}

  std::shared_ptr<const Parts> parts_;
};

}  // namespace nybble::text
