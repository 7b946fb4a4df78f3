// The image processors of transformers whose steps nybble has.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "media/image_resize.h"

namespace nybble {

struct ImageStatistics {
  std::array<double, 3> mean;
  std::array<double, 3> deviation;
};

// What a bare number for "size" means.
enum class SizeRule : uint8_t {
  square,
  shortest_edge,
  convnext,  // A square cut from an image whose shortest edge is size / crop_pct; from 384 up, the whole image.
  levit,     // The shortest edge is size * 256 / 224.
  detr,      // The shortest edge, unless the longest would pass 1333.
};

// A processor's defaults. A size or crop of 0, or no statistics, turns that step off.
struct ImageProcessor {
  // For a processor that has no such step, whatever its config says.
  static constexpr int64_t kNever = -1;

  std::string_view family;  // "ViT" of ViTImageProcessor.
  SizeRule rule = SizeRule::square;
  int64_t size = 0;
  int64_t crop = 0;
  Resampling resampling = Resampling::bilinear;
  const ImageStatistics* statistics = nullptr;
  // Those whose models get it when their config names no processor, with spaces between.
  std::string_view model_types;
};

// Both give null if there is none.
const ImageProcessor* find_image_processor(std::string_view family);
const ImageProcessor* image_processor_for_model(std::string_view model_type);

}  // namespace nybble
