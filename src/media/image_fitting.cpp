// The sizes that a recipe gives an image. The rounding is transformers', since an edge that is one pixel off moves
// every sample.
#include <algorithm>
#include <cmath>

#include "media/image_recipe.h"

namespace nybble {
namespace {

ImageSize proportional_size(ImageSize image, int64_t shortest_edge, std::optional<int64_t> longest_edge) {
  const auto shorter = static_cast<double>(std::min(image.width, image.height));
  const auto longer = static_cast<double>(std::max(image.width, image.height));
  auto exact = static_cast<double>(shortest_edge);
  if (longest_edge && longer / shorter * exact > static_cast<double>(*longest_edge)) {
    exact = static_cast<double>(*longest_edge) * shorter / longer;
  }
  const double rounded = std::max(std::nearbyint(exact), 1.0);
  if (rounded == shorter && exact >= 0.5) return {image.height, image.width};
  const auto new_shorter = static_cast<int64_t>(rounded);
  const auto new_longer = static_cast<int64_t>(exact * longer / shorter);
  return image.width <= image.height ? ImageSize{new_longer, new_shorter} : ImageSize{new_shorter, new_longer};
}

ImageSize size_near(ImageSize image, ImageSize wanted, bool keeps_proportions, int64_t multiple) {
  double vertical = static_cast<double>(wanted.height) / static_cast<double>(image.height);
  double horizontal = static_cast<double>(wanted.width) / static_cast<double>(image.width);
  if (keeps_proportions)
    vertical = horizontal = std::abs(1 - horizontal) < std::abs(1 - vertical) ? horizontal : vertical;
  const auto scaled = [&](int64_t edge, double scale) {
    const double steps = std::nearbyint(scale * static_cast<double>(edge) / static_cast<double>(multiple));
    return std::max<int64_t>(static_cast<int64_t>(steps), 1) * multiple;
  };
  return {scaled(image.height, vertical), scaled(image.width, horizontal)};
}

ImageSize resized_size(ImageSize image, const ImageRecipe& recipe) {
  if (recipe.exact_size) return size_near(image, *recipe.exact_size, recipe.keeps_proportions, recipe.multiple);
  if (!recipe.shortest_edge) return {image.height, image.width};
  const ImageSize size = proportional_size(image, *recipe.shortest_edge, recipe.longest_edge);
  const auto rounded_down = [&](int64_t edge) {
    return std::max<int64_t>(edge / recipe.multiple, 1) * recipe.multiple;
  };
  return {rounded_down(size.height), rounded_down(size.width)};
}

Fitting uncropped(ImageSize resized) { return {resized, resized, 0, 0, {0, 0, resized.height, resized.width}}; }

// It pads where the image is too small.
void crop_centre(Fitting& fitting, ImageSize size, bool rounds_to_even = false) {
  const auto along = [&](int64_t from, int64_t to, int64_t& origin, int64_t& first, int64_t& count) {
    const double half = static_cast<double>(from - to) / 2;
    const auto cut = static_cast<int64_t>(rounds_to_even ? std::nearbyint(half) : std::floor(half));
    const int64_t end = std::min(first + count - cut, to);
    origin -= cut;
    first = std::max<int64_t>(first - cut, 0);
    count = end - first;
  };
  along(fitting.size.height, size.height, fitting.top, fitting.visible.top, fitting.visible.height);
  along(fitting.size.width, size.width, fitting.left, fitting.visible.left, fitting.visible.width);
  fitting.size = size;
}

}  // namespace

Fitting fitting_for(ImageSize image, const ImageRecipe& recipe) {
  Fitting fitting = uncropped(resized_size(image, recipe));
  for (const ImageSize crop : recipe.center_crops) crop_centre(fitting, crop, recipe.rounds_crop_to_even);
  return fitting;
}

Fitting fitting_for(ImageSize image, ImageSize size, Fit fit) {
  if (fit == Fit::stretch) return uncropped(size);
  const double down = static_cast<double>(size.height) / static_cast<double>(image.height);
  const double across = static_cast<double>(size.width) / static_cast<double>(image.width);
  const double scale = fit == Fit::crop ? std::max(down, across) : std::min(down, across);
  const auto scaled = [&](int64_t edge) {
    return std::max<int64_t>(std::llrint(static_cast<double>(edge) * scale), 1);
  };
  const ImageSize resized = {scaled(image.height), scaled(image.width)};
  if (fit == Fit::crop) {
    Fitting fitting = uncropped(resized);
    crop_centre(fitting, size);
    return fitting;
  }
  const int64_t top = (size.height - resized.height) / 2;
  const int64_t left = (size.width - resized.width) / 2;
  return {resized, size, top, left, {top, left, resized.height, resized.width}};
}

}  // namespace nybble
