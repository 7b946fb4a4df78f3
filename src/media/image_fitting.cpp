// The sizes that a recipe gives an image. The rounding is transformers', since an edge that is one pixel off moves
// every sample.
#include <algorithm>
#include <cmath>
#include <span>

#include "media/image_recipe.h"

namespace nybble {
namespace {

ImageSize proportional_size(const Image& image, int64_t shortest_edge, std::optional<int64_t> longest_edge) {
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

ImageSize size_near(const Image& image, ImageSize wanted, bool keeps_proportions, int64_t multiple) {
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

ImageSize resized_size(const Image& image, const ImageRecipe& recipe) {
  if (recipe.exact_size) return size_near(image, *recipe.exact_size, recipe.keeps_proportions, recipe.multiple);
  if (!recipe.shortest_edge) return {image.height, image.width};
  const ImageSize size = proportional_size(image, *recipe.shortest_edge, recipe.longest_edge);
  const auto rounded_down = [&](int64_t edge) {
    return std::max<int64_t>(edge / recipe.multiple, 1) * recipe.multiple;
  };
  return {rounded_down(size.height), rounded_down(size.width)};
}

}  // namespace

ImageSize fitted_size(const Image& image, const ImageRecipe& recipe) {
  return recipe.center_crops.empty() ? resized_size(image, recipe) : recipe.center_crops.back();
}

Image fit_image(const Image& image, const ImageRecipe& recipe) {
  const ImageSize size = resized_size(image, recipe);
  if (recipe.center_crops.empty()) return resize_image(image, size, recipe.resampling);
  Image fitted = resize_and_crop(image, size, recipe.resampling, recipe.center_crops.front());
  for (const ImageSize crop : std::span(recipe.center_crops).subspan(1)) fitted = crop_center(fitted, crop);
  return fitted;
}

}  // namespace nybble
