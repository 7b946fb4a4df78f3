#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/file_opener.h"
#include "media/image_resize.h"

namespace nybble {

// The steps of one of transformers' image processors, in their order.
struct ImageRecipe {
  std::string file_name;  // For messages.
  // At most one way to resize: to an exact size, or with the image's own proportions.
  std::optional<ImageSize> exact_size;
  std::optional<int64_t> shortest_edge;
  std::optional<int64_t> longest_edge;  // Limits `shortest_edge`.
  // Both edges are scaled alike, so that the one that changes least gets its `exact_size`.
  bool keeps_proportions = false;
  // Edges are rounded to a multiple of this: an exact size to the nearest, and a proportional one down.
  int64_t multiple = 1;
  Resampling resampling = Resampling::bilinear;
  std::vector<ImageSize> center_crops;
  double rescale = 1.0 / 255;
  // Of the rescaled values: one for all channels, or red, green and blue.
  std::vector<double> mean = {0};
  std::vector<double> deviation = {1};
  bool blue_first = false;
};

// From processor_config.json, else preprocessor_config.json; nothing if neither has one. Absent keys take the defaults
// of the processor that it names. A step that is not implemented is refused, and unless `tolerates_unknown`, so is an
// unknown processor or key.
std::optional<ImageRecipe> load_image_recipe(const FileOpener& open_config, bool tolerates_unknown);

// The recipe's resizing and cropping, and the size that they give.
Image fit_image(const Image& image, const ImageRecipe& recipe);
ImageSize fitted_size(const Image& image, const ImageRecipe& recipe);

}  // namespace nybble
