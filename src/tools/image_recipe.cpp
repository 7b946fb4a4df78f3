#include "tools/image_recipe.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <string>
#include <string_view>

#include "base/error.h"

namespace nybble {
namespace {

constexpr int64_t kLongestEdge = 1 << 16;

struct Statistics {
  std::array<double, 3> mean;
  std::array<double, 3> deviation;
};
constexpr Statistics kHalves = {{0.5, 0.5, 0.5}, {0.5, 0.5, 0.5}};
constexpr Statistics kImageNet = {{0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}};
constexpr Statistics kClip = {{0.48145466, 0.4578275, 0.40821073}, {0.26862954, 0.26130258, 0.27577711}};

// What a bare number for "size" means.
enum class SizeRule : uint8_t {
  square,
  shortest_edge,
  convnext,  // A square cut from an image whose shortest edge is size / crop_pct; from 384 up, the whole image.
  levit,     // The shortest edge is size * 256 / 224.
};

// A processor's defaults. A size or crop of 0, or no statistics, turns that step off.
struct Processor {
  std::string_view family;
  SizeRule rule = SizeRule::square;
  int64_t size = 0;
  int64_t crop = 0;
  Resampling resampling = Resampling::bilinear;
  const Statistics* statistics = nullptr;
  std::optional<int64_t> longest_edge;
  bool blue_first = false;
};

constexpr auto kProcessors = std::to_array<Processor>({
    {"Beit", SizeRule::square, 224, 0, Resampling::bicubic, &kHalves},
    {"Bit", SizeRule::shortest_edge, 224, 224, Resampling::bicubic, &kClip},
    {"Blip", SizeRule::square, 384, 0, Resampling::bicubic, &kClip},
    {"CLIP", SizeRule::shortest_edge, 224, 224, Resampling::bicubic, &kClip},
    {"ConvNext", SizeRule::convnext, 384, 0, Resampling::bicubic, &kHalves},
    {"DeiT", SizeRule::square, 256, 224, Resampling::bicubic, &kHalves},
    {"Detr", SizeRule::shortest_edge, 800, 0, Resampling::bilinear, &kImageNet, 1333},
    {"DPT", SizeRule::square, 384, 0, Resampling::bicubic, &kHalves},
    {"Levit", SizeRule::levit, 224, 224, Resampling::bicubic, &kImageNet},
    {"MobileNetV1", SizeRule::shortest_edge, 256, 224, Resampling::bilinear, &kHalves},
    {"MobileNetV2", SizeRule::shortest_edge, 256, 224, Resampling::bilinear, &kHalves},
    {.family = "MobileViT",
     .rule = SizeRule::shortest_edge,
     .size = 224,
     .crop = 256,
     .resampling = Resampling::bicubic,
     .blue_first = true},
    {"Segformer", SizeRule::square, 512, 0, Resampling::bilinear, &kImageNet},
    {"Siglip", SizeRule::square, 224, 0, Resampling::bicubic, &kHalves},
    {"ViT", SizeRule::square, 224, 0, Resampling::bilinear, &kHalves},
});

// The keys that ask for a step which is not implemented.
constexpr std::array kUnsupportedSwitches = {"do_align_long_axis", "do_image_splitting", "do_thumbnail",
                                             "include_top",        "keep_aspect_ratio",  "rescale_offset"};
constexpr std::array kUnsupportedSettings = {"crop_pct", "pad_size", "patch_size", "size_divisor"};

// "ConvNext" for ConvNextFeatureExtractor or ConvNextImageProcessorFast; empty if the config names no processor.
std::string family_of(const Json& config) {
  const auto type = config.get_or("image_processor_type", config.get_or<std::string>("feature_extractor_type", ""));
  return type.substr(0, std::min(type.find("ImageProcessor"), type.find("FeatureExtractor")));
}

// A processor that is not in the table does just what its config states.
Processor processor_of(const Json& config) {
  const std::string family = family_of(config);
  const auto* const known = std::ranges::find(kProcessors, family, &Processor::family);
  if (known != kProcessors.end()) return *known;
  if (family.empty() && config.find("crop_pct")) return {.rule = SizeRule::convnext, .resampling = Resampling::bicubic};
  return {.rule = config.find("crop_size") ? SizeRule::shortest_edge : SizeRule::square};
}

void refuse_unsupported(const Json& config, const Processor& processor) {
  const auto refuse = [&](std::string_view key) {
    config.at(key).refuse(
        "left out, unless you prepare the image yourself and pass it as .npy: that step is not supported");
  };
  for (const std::string_view key : kUnsupportedSwitches) {
    if (config.get_or(key, false)) refuse(key);
  }
  for (const std::string_view key : kUnsupportedSettings) {
    const bool is_understood = key == "crop_pct" && processor.rule == SizeRule::convnext;
    if (config.find(key) && !is_understood) refuse(key);
  }
  if (config.get_or<int64_t>("ensure_multiple_of", 1) != 1) refuse("ensure_multiple_of");
  // DETR pads to the largest image in the batch, which for one image is no padding.
  if (processor.family != "Detr" && config.get_or("do_pad", false)) refuse("do_pad");
}

int64_t edge_of(const Json& value) {
  const auto edge = value.as<int64_t>();
  if (edge < 1 || edge > kLongestEdge) value.refuse(fmt::format("from 1 to {} pixels", kLongestEdge));
  return edge;
}

// 224, [224, 224] or {"height": 224, "width": 224}.
ImageSize image_size_of(const Json& value) {
  if (value.is_object()) return {edge_of(value.at("height")), edge_of(value.at("width"))};
  if (!value.is_array()) return {edge_of(value), edge_of(value)};
  const std::vector<Json> edges = value.items();
  if (edges.size() != 2) value.refuse("a height and a width");
  return {edge_of(edges[0]), edge_of(edges[1])};
}

void set_convnext_size(const Json& config, int64_t edge, ImageRecipe& recipe) {
  constexpr int64_t kSmallestUncropped = 384;
  if (edge >= kSmallestUncropped) {
    recipe.exact_size = {edge, edge};
    return;
  }
  const double kept = config.get_or("crop_pct", 224.0 / 256);
  if (std::isnan(kept) || kept < 0.01 || kept > 1) config.at("crop_pct").refuse("from 0.01 to 1");
  recipe.shortest_edge = static_cast<int64_t>(static_cast<double>(edge) / kept);
  recipe.center_crops.push_back({edge, edge});
}

void read_size(const Json& config, const Processor& processor, ImageRecipe& recipe) {
  const std::optional<Json> size = processor.size == 0 ? config.at("size") : config.find("size");
  const std::optional<Json> shortest = size && size->is_object() ? size->find("shortest_edge") : std::nullopt;
  if (size && !size->is_number() && !shortest) {
    recipe.exact_size = image_size_of(*size);
    return;
  }
  const int64_t edge = size ? edge_of(shortest.value_or(*size)) : processor.size;
  if (processor.rule == SizeRule::convnext) {
    set_convnext_size(config, edge, recipe);
  } else if (processor.rule == SizeRule::levit) {
    recipe.shortest_edge = static_cast<int64_t>(256.0 / 224 * static_cast<double>(edge));
  } else if (processor.rule == SizeRule::square && !shortest) {
    recipe.exact_size = {edge, edge};
  } else {
    recipe.shortest_edge = edge;
    const std::optional<Json> longest = shortest ? size->find("longest_edge") : config.find("max_size");
    if (!shortest) recipe.longest_edge = processor.longest_edge;
    if (longest) recipe.longest_edge = edge_of(*longest);
  }
}

Resampling read_resampling(const Json& value) {
  const auto code = value.as<int64_t>();
  if (code < 0 || code > static_cast<int>(Resampling::hamming)) value.refuse("one of Pillow's filters, from 0 to 5");
  return static_cast<Resampling>(code);
}

std::vector<double> per_channel(const Json& value, bool must_be_positive) {
  std::vector<double> values = value.is_array() ? value.as<std::vector<double>>() : std::vector{value.as<double>()};
  if (values.size() != 1 && values.size() != 3) value.refuse("one number or three");
  for (const double number : values) {
    if (!std::isfinite(number) || (must_be_positive && number <= 0))
      value.refuse(must_be_positive ? "above 0" : "finite");
  }
  return values;
}

void read_statistics(const Json& config, const Statistics* defaults, ImageRecipe& recipe) {
  if (defaults != nullptr) {
    recipe.mean.assign(defaults->mean.begin(), defaults->mean.end());
    recipe.deviation.assign(defaults->deviation.begin(), defaults->deviation.end());
  }
  const auto stated = [&](std::string_view key) { return defaults == nullptr ? config.at(key) : config.find(key); };
  if (const std::optional<Json> mean = stated("image_mean"))
    recipe.mean = per_channel(*mean, /*must_be_positive=*/false);
  if (const std::optional<Json> deviation = stated("image_std"))
    recipe.deviation = per_channel(*deviation, /*must_be_positive=*/true);
}

// The rounding is transformers', since an edge that is one pixel off moves every sample.
ImageSize proportional_size(const Image& image, int64_t shortest_edge, std::optional<int64_t> longest_edge) {
  const auto shorter = static_cast<double>(std::min(image.width, image.height));
  const auto longer = static_cast<double>(std::max(image.width, image.height));
  auto exact = static_cast<double>(shortest_edge);
  if (longest_edge && longer / shorter * exact > static_cast<double>(*longest_edge)) {
    exact = static_cast<double>(*longest_edge) * shorter / longer;
  }
  const double rounded = std::max(std::nearbyint(exact), 1.0);
  if (rounded == shorter) return {image.height, image.width};
  const auto new_shorter = static_cast<int64_t>(rounded);
  const auto new_longer = static_cast<int64_t>(exact * longer / shorter);
  return image.width <= image.height ? ImageSize{new_longer, new_shorter} : ImageSize{new_shorter, new_longer};
}

}  // namespace

ImageRecipe read_image_recipe(const Json& config) {
  const Processor processor = processor_of(config);
  refuse_unsupported(config, processor);
  const auto is_on = [&](std::string_view step, bool by_default, std::string_view setting) {
    return config.get_or(step, by_default || (processor.family.empty() && config.find(setting)));
  };

  ImageRecipe recipe{.resampling = processor.resampling};
  if (is_on("do_resize", processor.size != 0, "size")) read_size(config, processor, recipe);
  if (const std::optional<Json> resample = config.find("resample")) recipe.resampling = read_resampling(*resample);
  if (is_on("do_center_crop", processor.crop != 0, "crop_size")) {
    const std::optional<Json> crop = processor.crop == 0 ? config.at("crop_size") : config.find("crop_size");
    recipe.center_crops.push_back(crop ? image_size_of(*crop) : ImageSize{processor.crop, processor.crop});
  }
  recipe.rescale = config.get_or("do_rescale", true) ? config.get_or("rescale_factor", recipe.rescale) : 1;
  if (!std::isfinite(recipe.rescale) || recipe.rescale <= 0) config.at("rescale_factor").refuse("above 0");
  if (is_on("do_normalize", processor.statistics != nullptr, "image_mean"))
    read_statistics(config, processor.statistics, recipe);
  recipe.blue_first = config.get_or("do_flip_channel_order", processor.blue_first);
  return recipe;
}

Image fit_image(Image image, const ImageRecipe& recipe) {
  if (recipe.exact_size) {
    image = resize_image(image, *recipe.exact_size, recipe.resampling);
  } else if (recipe.shortest_edge) {
    image =
        resize_image(image, proportional_size(image, *recipe.shortest_edge, recipe.longest_edge), recipe.resampling);
  }
  for (const ImageSize crop : recipe.center_crops) image = crop_center(image, crop);
  return image;
}

}  // namespace nybble
