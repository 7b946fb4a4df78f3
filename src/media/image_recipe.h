#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/file_opener.h"
#include "formats/json.h"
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
  bool rounds_crop_to_even = false;  // Where the middle lies between two pixels, as torchvision does.
  double rescale = 1.0 / 255;
  // Of the rescaled values: one for all channels, or red, green and blue.
  std::vector<double> mean = {0};
  std::vector<double> deviation = {1};
  bool blue_first = false;
};

// From processor_config.json, else preprocessor_config.json, else timm's config.json; nothing if none has one. Absent
// keys take the defaults of the processor that it names. A step that is not implemented is refused, and unless
// `tolerates_unknown`, so is an unknown processor or key.
std::optional<ImageRecipe> load_image_recipe(const FileOpener& open_config, bool tolerates_unknown);

// The settings of the processor, in either of its files.
std::optional<Json> find_image_config(const FileOpener& open_config);
// Reads its filter, and how it rescales and normalises, over what `recipe` has.
void read_pixel_steps(const Json& config, bool normalises_by_default, ImageRecipe& recipe);

// Where an image lies in a model's input.
struct Fitting {
  ImageSize resized;
  ImageSize size;  // Of the input.
  // Of the resized image's corner, which is outside the input if the image is cropped.
  int64_t top = 0;
  int64_t left = 0;
  Rectangle visible;  // In the input. The rest is padding.
};

Fitting fitting_for(ImageSize image, const ImageRecipe& recipe);
Fitting fitting_for(ImageSize image, ImageSize size, Fit fit);

}  // namespace nybble
