#pragma once

#include <array>
#include <optional>
#include <vector>

#include "media/image_recipe.h"
#include "media/image_settings.h"
#include "nybble/tensor_info.h"

namespace nybble {

// What each of a colour's 256 levels becomes. transformers rescales in float64, and normalises in float32.
using LevelTable = std::array<float, 256>;
LevelTable level_table(double rescale, double mean, double deviation);

// Prepares images for one input, as transformers does for the model's image settings. A model from transformers or timm
// that has none is refused, unless the user gave a mean or a deviation. For any other, an image is resized to the input
// and scaled to 0..1. The input has 1 or 3 channels, first or last, and perhaps a batch dimension. An integer input
// gets the pixels unscaled. Any thread may use it.
class ImagePreparer {
 public:
  ImagePreparer(TensorInfo input, const ImageSettings& settings);

  // The two differ in the default of ImageOptions::antialias.
  PreparedImage prepare(const Image& image, int threads = 1) const;
  PreparedImage prepare(const Frame& frame, int threads = 1) const;
  // Errors name a file.
  PreparedImage prepare_input(const ImageInput& input, int threads = 1) const;

 private:
  struct Layout {
    bool has_batch;
    bool channels_last;
    int64_t channels;
    ImageSize size;  // Either edge may be open.
  };

  // One of the input's.
  struct Channel {
    int colour;
    LevelTable levels;
  };

  class Canvas;

  static Layout layout_of(const TensorInfo& input);
  Channel channel_at(int index) const;
  Fitting fit(ImageSize image) const;
  PreparedImage prepare(const Frame& frame, bool antialiases, int threads) const;
  void draw_averaged(const Frame& frame, const Fitting& fitting, const Canvas& canvas, int threads) const;
  void draw_sampled(const Frame& frame, const Fitting& fitting, const Canvas& canvas, int threads) const;

  TensorInfo input_;
  ImageOptions options_;
  Layout layout_;
  std::optional<ImageRecipe> recipe_;
  std::vector<Channel> channels_;
};

}  // namespace nybble
