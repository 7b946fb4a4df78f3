#pragma once

#include <map>
#include <optional>
#include <string>

#include "formats/model_source.h"

namespace nybble::text {

struct TemplateSource {
  std::string name;  // What messages call it.
  std::string text;
};

// What a model's files say about chatting.
struct ChatFiles {
  std::optional<TemplateSource> usual;
  std::optional<TemplateSource> for_tools;
  std::map<std::string, std::string> special_tokens;  // "bos_token" and its like, with their spellings.
};

// Looks where transformers does, and in the same order.
ChatFiles read_chat_files(const ModelSource& source);

}  // namespace nybble::text
