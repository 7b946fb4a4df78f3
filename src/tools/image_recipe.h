#pragma once

#include <optional>
#include <vector>

#include "formats/json.h"
#include "tools/image_resize.h"

namespace nybble {

// The steps of one of transformers' image processors, in their order.
struct ImageRecipe {
  // At most one way to resize: to an exact size, or with the image's own proportions.
  std::optional<ImageSize> exact_size;
  std::optional<int64_t> shortest_edge;
  std::optional<int64_t> longest_edge;  // Limits `shortest_edge`.
  Resampling resampling = Resampling::bilinear;
  std::vector<ImageSize> center_crops;
  double rescale = 1.0 / 255;
  // Of the rescaled values: one for all channels, or red, green and blue.
  std::vector<double> mean = {0};
  std::vector<double> deviation = {1};
  bool blue_first = false;
};

// From a preprocessor_config.json. Absent keys take the defaults of the processor that it names. A step that is not
// implemented is refused.
ImageRecipe read_image_recipe(const Json& config);

// The recipe's resizing and cropping.
Image fit_image(Image image, const ImageRecipe& recipe);

}  // namespace nybble
