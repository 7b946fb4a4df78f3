// How a vision-language model's processor turns an image into text with placeholders, and its tower's inputs.
#pragma once

#include <string>
#include <vector>

#include "base/function_ref.h"
#include "formats/model_source.h"
#include "media/image_recipe.h"

namespace nybble {

// The edges of each tile are multiples of the processor's square, and each square gives one embedding.
struct TiledImage {
  std::vector<Image> tiles;
  std::string text;  // With the placeholder once for each embedding, in the tiles' order.
};

// Any thread may use it.
class VisionProcessor {
 public:
  using Spell = FunctionRef<std::string(int64_t token)>;

  // Throws, with the reason, for a model that reads no images.
  VisionProcessor(const ModelSource& source, Spell spell);

  // What the chat template writes for an image.
  const std::string& placeholder() const { return placeholder_; }
  int64_t square() const { return patch_ * merge_; }

  // It is shrunk if it would take more than `most_rows` embeddings.
  TiledImage tile(const Image& image, int64_t most_rows) const;
  // As ir/decoder.h gives them.
  std::vector<NamedTensor> tower_inputs(const Image& tile) const;

 private:
  enum class Kind : uint8_t { gemma4, qwen, smolvlm };

  void read_folder(const ModelSource& source, Spell spell);
  void read_projector(const ModelSource& source);
  ImageSize gemma_size(const Image& image, int64_t most_rows) const;
  ImageSize qwen_size(const Image& image, int64_t most_rows) const;
  TiledImage smolvlm_tiles(const Image& image, int64_t most_rows) const;
  std::string placeholders(const Image& tile) const;

  Kind kind_ = Kind::qwen;
  ImageRecipe pixels_ = {.resampling = Resampling::bicubic};  // Only its filter and its levels.
  int64_t patch_ = 16;
  int64_t merge_ = 2;
  std::string placeholder_;
  std::string opening_;
  std::string closing_;
  int64_t least_pixels_ = 65'536;
  int64_t most_pixels_ = 16'777'216;
  // Of SmolVLM.
  int64_t tile_edge_ = 0;
  int64_t longest_edge_ = 0;
  bool splits_ = true;
};

}  // namespace nybble
