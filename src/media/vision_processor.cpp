// The sizes are transformers', with its rounding, since they decide how many embeddings an image takes.
#include "media/vision_processor.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/shape.h"
#include "media/frame.h"
#include "media/image_preparation.h"

namespace nybble {
namespace {

constexpr int64_t kMostElongation = 200;
constexpr int64_t kLongestSmolVlmEdge = 4096;

// Its longer edge becomes `longer`, and `shorter` rounds what the other would be.
template <class Round>
ImageSize with_longer_edge(const Image& image, int64_t longer, const Round& shorter) {
  const double aspect = static_cast<double>(image.width) / static_cast<double>(image.height);
  const auto edge = static_cast<double>(longer);
  if (image.width >= image.height) return {shorter(static_cast<int64_t>(edge / aspect)), longer};
  return {longer, shorter(static_cast<int64_t>(edge * aspect))};
}

}  // namespace

ImageSize VisionProcessor::gemma_size(const Image& image, int64_t most_rows) const {
  const int64_t rows = std::min(most_rows, most_pixels_ / (square() * square()));
  const double scale =
      std::sqrt(static_cast<double>(rows * square() * square()) / static_cast<double>(image.height * image.width));
  const auto squares = [&](int64_t edge) {
    return static_cast<int64_t>(scale * static_cast<double>(edge) / static_cast<double>(square()));
  };
  ImageSize size = {squares(image.height), squares(image.width)};
  if (size.height == 0) size = {1, std::clamp<int64_t>(image.width / image.height, 1, rows)};
  if (size.width == 0) size = {std::clamp<int64_t>(image.height / image.width, 1, rows), 1};
  return {size.height * square(), size.width * square()};
}

ImageSize VisionProcessor::qwen_size(const Image& image, int64_t most_rows) const {
  if (std::max(image.height, image.width) > kMostElongation * std::min(image.height, image.width))
    fail("an image of {} x {} pixels is too narrow. Its edges may differ by a factor of {}.", image.width, image.height,
         kMostElongation);
  const auto side = static_cast<double>(square());
  const auto height = static_cast<double>(image.height);
  const auto width = static_cast<double>(image.width);
  const double most = std::min(static_cast<double>(most_pixels_), static_cast<double>(most_rows) * side * side);
  const double least = std::min(static_cast<double>(least_pixels_), most / 2);
  const auto in_squares = [&](double down, double across) {
    return ImageSize{std::max<int64_t>(std::llrint(down), 1) * square(),
                     std::max<int64_t>(std::llrint(across), 1) * square()};
  };
  const double area = std::nearbyint(height / side) * std::nearbyint(width / side) * side * side;
  if (area > most) {
    const double shrink = std::sqrt(height * width / most);
    return in_squares(std::floor(height / shrink / side), std::floor(width / shrink / side));
  }
  if (area >= least) return in_squares(height / side, width / side);
  const double grow = std::sqrt(least / (height * width));
  return in_squares(std::ceil(height * grow / side), std::ceil(width * grow / side));
}

std::string VisionProcessor::placeholders(const Image& tile) const {
  std::string text;
  for (int64_t row = tile.height * tile.width / (square() * square()); row > 0; --row) text += placeholder_;
  return text;
}

// A grid of tiles, and then the whole image as one more.
TiledImage VisionProcessor::smolvlm_tiles(const Image& image, int64_t most_rows) const {
  const int64_t most_tiles = most_rows / (tile_edge_ / square() * (tile_edge_ / square()));
  const auto even = [](int64_t edge) { return std::max<int64_t>(round_up(edge, 2), 1); };
  const auto whole_tiles = [&](int64_t edge) { return round_up(std::max<int64_t>(edge, 1), tile_edge_); };
  int64_t longest = std::min(longest_edge_, kLongestSmolVlmEdge);
  for (; longest > tile_edge_ && splits_; longest = round_up(longest, tile_edge_) - tile_edge_) {
    const ImageSize size = with_longer_edge(image, whole_tiles(longest), whole_tiles);
    if (size.height / tile_edge_ * (size.width / tile_edge_) < most_tiles) break;
  }
  Image resized = resize_image(image, with_longer_edge(image, longest, even), pixels_.resampling);
  TiledImage tiled;
  if (splits_ && longest > tile_edge_) {
    resized = resize_image(resized, with_longer_edge(resized, whole_tiles(longest), whole_tiles), pixels_.resampling);
    for (int64_t row = 0; row < resized.height / tile_edge_; ++row) {
      for (int64_t column = 0; column < resized.width / tile_edge_; ++column) {
        tiled.tiles.push_back(Image::copy_of({PixelFormat::rgb,
                                              tile_edge_,
                                              tile_edge_,
                                              {resized.pixel(column * tile_edge_, row * tile_edge_)},
                                              {resized.width * Image::kChannels}}));
        tiled.text +=
            fmt::format("{}<row_{}_col_{}>{}", opening_, row + 1, column + 1, placeholders(tiled.tiles.back()));
      }
      tiled.text += '\n';
    }
    tiled.text += '\n';
  }
  tiled.tiles.push_back(resize_image(resized, {tile_edge_, tile_edge_}, pixels_.resampling));
  tiled.text += opening_ + "<global-img>" + placeholders(tiled.tiles.back()) + opening_;
  return tiled;
}

TiledImage VisionProcessor::tile(const Image& image, int64_t most_rows) const {
  if (kind_ == Kind::smolvlm) return smolvlm_tiles(image, most_rows);
  TiledImage tiled;
  tiled.tiles.push_back(resize_image(
      image, kind_ == Kind::gemma4 ? gemma_size(image, most_rows) : qwen_size(image, most_rows), pixels_.resampling));
  tiled.text = opening_ + placeholders(tiled.tiles.front()) + closing_;
  return tiled;
}

std::vector<NamedTensor> VisionProcessor::tower_inputs(const Image& tile) const {
  const int64_t across = tile.width / square();
  const int64_t squares = tile.height / square() * across;
  const Tensor patches = Tensor::zeros(DType::float32, {squares, merge_ * merge_, Image::kChannels * patch_ * patch_});
  const Tensor places = Tensor::zeros(DType::int32, {squares, merge_ * merge_, 2});
  std::array<LevelTable, Image::kChannels> levels;
  for (size_t colour = 0; colour < levels.size(); ++colour)
    levels[colour] = level_table(pixels_.rescale, pixels_.mean[colour % pixels_.mean.size()],
                                 pixels_.deviation[colour % pixels_.deviation.size()]);

  float* value = patches.mutable_values<float>().data();
  int32_t* place = places.mutable_values<int32_t>().data();
  for (int64_t index = 0; index < squares * merge_ * merge_; ++index) {
    const int64_t own_square = index / (merge_ * merge_);
    const int64_t row = own_square / across * merge_ + index / merge_ % merge_;
    const int64_t column = own_square % across * merge_ + index % merge_;
    *place++ = static_cast<int32_t>(row);
    *place++ = static_cast<int32_t>(column);
    for (size_t colour = 0; colour < levels.size(); ++colour) {
      for (int64_t y = row * patch_; y < (row + 1) * patch_; ++y) {
        for (int64_t x = column * patch_; x < (column + 1) * patch_; ++x)
          *value++ = levels[colour][tile.pixel(x, y)[colour]];
      }
    }
  }
  return {{"patches", patches}, {"places", places}};
}

}  // namespace nybble
