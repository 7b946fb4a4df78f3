#include "media/image_preparation.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <string_view>

#include "base/elements.h"
#include "base/error.h"
#include "base/shape.h"
#include "formats/companion_files.h"
#include "formats/text.h"
#include "media/image_recipe.h"

namespace nybble {
namespace {

constexpr int64_t kNotFixed = -1;

struct Layout {
  bool has_batch;
  bool channels_last;
  int64_t channels;
  ImageSize size;  // Either edge may be kNotFixed.
};

bool is_channel_count(int64_t size) { return size == 1 || size == 3; }

[[noreturn]] void refuse_input(const TensorInfo& input, std::string_view cause) {
  fail("input '{}' is {} {}, which cannot take an image: {}. Pass an .npy array instead.", printable(input.name),
       name_of(input.dtype), shape_text(input.shape), cause);
}

Layout layout_of(const TensorInfo& input) {
  const Shape& shape = input.shape;
  if (shape.size() != 3 && shape.size() != 4) refuse_input(input, "that takes 3 or 4 dimensions");
  const bool has_batch = shape.size() == 4;
  const size_t first = has_batch ? 1 : 0;
  const size_t last = first + 2;
  const auto is_named_channels = [&](size_t axis) {
    return axis < input.dimension_names.size() && contains(lower_case(input.dimension_names[axis]), "channel");
  };
  const ImageSize leading = {shape[first], shape[first + 1]};
  const ImageSize trailing = {shape[first + 1], shape[last]};

  if (is_channel_count(shape[first])) return {has_batch, false, shape[first], trailing};
  if (is_channel_count(shape[last])) return {has_batch, true, shape[last], leading};
  if (shape[last] == kNotFixed && is_named_channels(last)) return {has_batch, true, 3, leading};
  if (shape[first] != kNotFixed) refuse_input(input, "that takes 1 or 3 channels, first or last");
  // Such as [batch, 28, 28].
  const bool is_grey_batch = !has_batch && !is_named_channels(first) && shape[last] != kNotFixed;
  return {has_batch, false, is_grey_batch ? 1 : 3, trailing};
}

// An edge that the input leaves open follows the image's proportions.
ImageSize size_for(const Image& image, ImageSize wanted) {
  const auto scaled = [](int64_t edge, int64_t to, int64_t from) {
    return std::max<int64_t>(
        std::llround(static_cast<double>(edge) * static_cast<double>(to) / static_cast<double>(from)), 1);
  };
  if (wanted.height == kNotFixed && wanted.width == kNotFixed) return {image.height, image.width};
  if (wanted.height == kNotFixed) wanted.height = scaled(image.height, wanted.width, image.width);
  if (wanted.width == kNotFixed) wanted.width = scaled(image.width, wanted.height, image.height);
  return wanted;
}

// Nearly all the models of those libraries were trained on normalised pixels.
void refuse_missing_settings(const FileOpener& open_config) {
  const std::optional<Json> config = find_json(open_config, "config.json");
  if (!config || !(config->find("model_type") || config->find("architectures") || config->find("architecture"))) return;
  fail(
      "the model has no preprocessor_config.json, which says how to resize and normalise an image for it. Put that "
      "file beside its config.json, or give --mean and --std.");
}

ImageRecipe recipe_for(const Image& image, const Layout& layout, DType dtype, const ImageSettings& settings) {
  if (settings.open_config) {
    if (auto recipe = load_image_recipe(settings.open_config, settings.tolerates_unknown)) return *std::move(recipe);
    if (is_float(dtype) && settings.mean.empty() && settings.deviation.empty() && !settings.tolerates_unknown)
      refuse_missing_settings(settings.open_config);
  }
  return {.exact_size = size_for(image, layout.size)};
}

// ITU-R 601 luma in 16-bit fixed point, as Pillow's convert("L") gives, in all three channels.
Image in_grey(Image image) {
  for (size_t at = 0; at < image.pixels.size(); at += Image::kChannels) {
    uint8_t* const rgb = &image.pixels[at];
    std::fill_n(rgb, Image::kChannels, (rgb[0] * 19595 + rgb[1] * 38470 + rgb[2] * 7471 + 0x8000) >> 16);
  }
  return image;
}

void check_override(const std::vector<double>& values, std::string_view what, const TensorInfo& input,
                    int64_t channels) {
  if (values.empty()) return;
  if (!is_float(input.dtype)) {
    fail("input '{}' is {}, so it takes the pixels as they are. Give no {}.", printable(input.name),
         name_of(input.dtype), what);
  }
  if (std::ssize(values) > channels)
    fail("the {} has {} values, but input '{}' is grey. Give one value.", what, values.size(), printable(input.name));
}

void check_settings(const ImageSettings& settings, const TensorInfo& input, int64_t channels) {
  if (input.dtype == DType::boolean || input.dtype == DType::int8) refuse_input(input, "pixels run from 0 to 255");
  settings.check();
  check_override(settings.mean, "mean", input, channels);
  check_override(settings.deviation, "deviation", input, channels);
}

// One of the input's channels: which colour it takes, and what each of the 256 levels becomes.
struct Channel {
  int colour;
  std::array<float, 256> levels;
};

Channel channel_at(int index, const Layout& layout, DType dtype, const ImageRecipe& recipe,
                   const ImageSettings& settings) {
  const bool blue_first = settings.channel_order ? settings.channel_order == ChannelOrder::bgr : recipe.blue_first;
  Channel channel{.colour = blue_first ? Image::kChannels - 1 - index : index};
  const auto statistic = [&](const std::vector<double>& given, const std::vector<double>& configured) {
    if (!given.empty()) return static_cast<float>(given[given.size() == 1 ? 0 : index] * (255 * recipe.rescale));
    if (layout.channels == 1 && std::ranges::adjacent_find(configured, std::not_equal_to()) != configured.end()) {
      fail("{} normalises three colours, but the input is grey. Give --mean and --std one value each.",
           recipe.file_name);
    }
    return static_cast<float>(configured[configured.size() == 1 ? 0 : channel.colour]);
  };
  const bool is_scaled = is_float(dtype);
  const double rescale = is_scaled ? recipe.rescale : 1;
  const float mean = is_scaled ? statistic(settings.mean, recipe.mean) : 0;
  const float deviation = is_scaled ? statistic(settings.deviation, recipe.deviation) : 1;
  // transformers rescales in float64, and normalises in float32.
  for (int level = 0; level < 256; ++level)
    channel.levels[level] = (static_cast<float>(level * rescale) - mean) / deviation;
  return channel;
}

}  // namespace

Tensor prepare_image(const Image& image, const TensorInfo& input, const ImageSettings& settings) {
  const Layout layout = layout_of(input);
  check_settings(settings, input, layout.channels);
  const ImageRecipe recipe = recipe_for(image, layout, input.dtype, settings);
  const ImageSize size = fitted_size(image, recipe);
  const auto fits = [](int64_t wanted, int64_t edge) { return wanted == kNotFixed || wanted == edge; };
  if (!fits(layout.size.height, size.height) || !fits(layout.size.width, size.width)) {
    fail(
        "{} makes the image {} high and {} wide, but input '{}' is {}. Correct the size in that file, or pass an .npy "
        "array.",
        recipe.file_name, size.height, size.width, printable(input.name), shape_text(input.shape));
  }
  const Image fitted = layout.channels == 1 ? fit_image(in_grey(image), recipe) : fit_image(image, recipe);

  Shape shape = {fitted.height, fitted.width};
  shape.insert(layout.channels_last ? shape.end() : shape.begin(), layout.channels);
  if (layout.has_batch) shape.insert(shape.begin(), 1);
  Tensor tensor = Tensor::zeros(DType::float32, shape);
  const std::span<float> values = tensor.mutable_values<float>();
  const int64_t pixels = fitted.height * fitted.width;
  for (int index = 0; index < layout.channels; ++index) {
    const Channel channel = channel_at(index, layout, input.dtype, recipe, settings);
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      const int64_t at = layout.channels_last ? pixel * layout.channels + index : index * pixels + pixel;
      values[at] = channel.levels[fitted.pixels[pixel * Image::kChannels + channel.colour]];
    }
  }
  return input.dtype == DType::float32 ? tensor : tensor.to(input.dtype);
}

}  // namespace nybble
