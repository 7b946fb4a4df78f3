#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "grammar/json_tree.h"
#include "media/vision_processor.h"
#include "nybble/generation.h"
#include "runtime/prompt_parts.h"
#include "text/tokenizer.h"

namespace nybble::generate {

struct PromptImage {
  int64_t position = 0;
  std::shared_ptr<runtime::ImageRows> rows;
};

std::vector<const Image*> addresses_of(std::span<const Image> images);
std::vector<const Image*> images_of(std::span<const Message> messages);

// A chat's images, on their way from its messages to its prompt.
class PromptImages {
 public:
  // Takes them out of the messages, and leaves {"type": "image"} for each. It asks for the processor only if there is
  // one. Only data URLs are read, so a message can reach no file or host.
  PromptImages(std::string& messages_json, std::span<const Image* const> attached, int64_t most_rows,
               FunctionRef<std::shared_ptr<const VisionProcessor>()> get_processor);

  bool empty() const { return texts_.empty(); }
  // Puts each image's own text where the template has written the placeholder.
  void expand_placeholders(text::MarkedText& marked) const;
  std::vector<PromptImage> place_among(std::span<const TokenId> tokens, const text::Tokenizer& tokenizer) const;

 private:
  void add(const Image& image, int64_t most_rows);

  std::shared_ptr<const VisionProcessor> processor_;
  std::vector<std::string> texts_;
  std::vector<std::shared_ptr<runtime::ImageRows>> tiles_;
  int64_t pixels_ = 0;
};

}  // namespace nybble::generate
