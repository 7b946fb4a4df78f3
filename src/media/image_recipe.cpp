#include "media/image_recipe.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <string>
#include <string_view>

#include "base/error.h"
#include "formats/companion_files.h"
#include "media/image_processors.h"

namespace nybble {
namespace {

constexpr int64_t kLongestEdge = 1 << 16;
constexpr std::string_view kOwnPreparation = "Prepare the image with transformers, and pass the array as an .npy file.";

// Provenance, containers, text, and what is done to labels.
constexpr std::array kHarmlessImageKeys = {"_*",
                                           "*_version",
                                           "*processor_class",
                                           "*_extractor_type",
                                           "image_processor_type",
                                           "auto_map",
                                           "do_convert_rgb",
                                           "*data_format",
                                           "device",
                                           "return_*",
                                           "disable_grouping",
                                           "image_seq_length",
                                           "*reduce_labels",
                                           "num_labels",
                                           "ignore_index",
                                           "format",
                                           "do_convert_annotations"};
// These only count if their step is on, and then they are read.
constexpr std::array kStepParameters = {"size",           "max_size",   "default_to_square", "crop_size",
                                        "rescale_factor", "image_mean", "image_std"};
constexpr std::array kImageSwitches = {"do_*", "use_square_size", "include_top", "keep_aspect_ratio", "rescale_offset"};
// Refused even where unknown keys are not.
constexpr std::array kMissingSteps = {
    "do_align_long_axis", "do_image_splitting", "do_thumbnail", "do_pad",   "include_top", "keep_aspect_ratio",
    "ensure_multiple_of", "rescale_offset",     "crop_pct",     "pad_size", "patch_size",  "size_divisor"};

// A config that names no processor, beside a model that implies none, does just what it states.
ImageProcessor processor_of(const Json& config, const FileOpener& open_config, bool tolerates_unknown) {
  const auto type = config.get_or("image_processor_type", config.get_or<std::string>("feature_extractor_type", ""));
  // Of ConvNextFeatureExtractor or ConvNextImageProcessorFast. transformers.js writes ImageFeatureExtractor for none.
  const std::string family = type.substr(0, std::min(type.find("ImageProcessor"), type.find("FeatureExtractor")));
  if (const ImageProcessor* named = find_image_processor(family)) return *named;
  const bool is_nameless = family.empty() || family == "Image";
  if (!tolerates_unknown && (!is_nameless || config.find("auto_map"))) {
    fail("{}: its image processor, '{}', is not supported. {}", config.file_name(),
         type.empty() ? "auto_map" : printable(type), kOwnPreparation);
  }
  if (const std::optional<Json> model = type.empty() ? find_json(open_config, "config.json") : std::nullopt) {
    const ImageProcessor* implied = image_processor_for_model(model->get_or<std::string>("model_type", ""));
    if (implied != nullptr && !tolerates_unknown) return *implied;
  }
  if (is_nameless && config.find("crop_pct")) return {.rule = SizeRule::convnext, .resampling = Resampling::bicubic};
  return {.rule = config.find("crop_size") ? SizeRule::shortest_edge : SizeRule::square};
}

bool is_idle(const Json& config, const ImageProcessor& processor, std::string_view key) {
  if (matches_any(key, kHarmlessImageKeys) || matches_any(key, kStepParameters)) return true;
  if (key == "crop_pct") return processor.rule == SizeRule::convnext;
  if (key == "ensure_multiple_of") return config.get<int64_t>(key) == 1;
  // With no size to reach, these processors pad to the largest image of a batch, which for one image is no padding.
  if (key == "do_pad" || key == "pad_and_return_pixel_mask") return !processor.family.empty() || !config.get<bool>(key);
  if (key == "pad_size" || key == "size_divisor")
    return !processor.family.empty() && !config.get_or("do_pad", processor.rule == SizeRule::detr);
  // Steps that the processor lacks, and the old name of one that it takes anyway.
  if (key == "do_center_crop") return processor.crop == ImageProcessor::kNever;
  if (processor.family == "MobileViT" && (key == "do_normalize" || key == "do_flip_channels")) return true;
  return matches_any(key, kImageSwitches) && !config.get<bool>(key);
}

void refuse_unread_steps(const Json& config, const ImageProcessor& processor, bool tolerates_unknown) {
  const auto is_harmless = [&](std::string_view key) {
    return (tolerates_unknown && !matches_any(key, kMissingSteps)) || is_idle(config, processor, key);
  };
  const std::vector<std::string> unread = config.unread(is_harmless);
  in_context(config.file_name(), [&] { refuse_settings(unread, "setting", kOwnPreparation); });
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

void read_size(const Json& config, const ImageProcessor& processor, ImageRecipe& recipe) {
  constexpr int64_t kDetrLongestEdge = 1333;
  constexpr int64_t kYolosPatch = 16;
  constexpr std::array kSizeKeys = {"height", "width", "shortest_edge", "longest_edge"};
  const std::optional<Json> size = processor.size == 0 ? config.at("size") : config.find("size");
  if (size && size->is_object()) {
    const auto unread = size->unread([&](std::string_view key) { return matches_any(key, kSizeKeys); });
    in_context(config.file_name(), [&] { refuse_settings(unread, "setting", kOwnPreparation); });
  }
  const std::optional<Json> shortest = size && size->is_object() ? size->find("shortest_edge") : std::nullopt;
  if (size && !size->is_number() && !shortest) {
    recipe.exact_size = image_size_of(*size);
    return;
  }
  const int64_t edge = size ? edge_of(shortest.value_or(*size)) : processor.size;
  const bool is_square_by_default = processor.rule == SizeRule::square;
  if (processor.rule == SizeRule::convnext) {
    set_convnext_size(config, edge, recipe);
  } else if (!shortest && (size ? config.get_or("default_to_square", is_square_by_default) : is_square_by_default)) {
    recipe.exact_size = {edge, edge};
  } else if (processor.rule == SizeRule::levit) {
    recipe.shortest_edge = static_cast<int64_t>(256.0 / 224 * static_cast<double>(edge));
  } else {
    recipe.shortest_edge = edge;
    const std::optional<Json> longest = shortest ? size->find("longest_edge") : config.find("max_size");
    if (!shortest && processor.rule == SizeRule::detr) recipe.longest_edge = kDetrLongestEdge;
    if (longest) recipe.longest_edge = edge_of(*longest);
    if (processor.family == "Yolos") recipe.multiple = kYolosPatch;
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

void read_statistics(const Json& config, const ImageStatistics* defaults, ImageRecipe& recipe) {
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

void read_filter_and_scale(const Json& config, ImageRecipe& recipe) {
  if (const std::optional<Json> resample = config.find("resample")) recipe.resampling = read_resampling(*resample);
  recipe.rescale = config.get_or("do_rescale", true) ? config.get_or("rescale_factor", recipe.rescale) : 1;
  if (!std::isfinite(recipe.rescale) || recipe.rescale <= 0) config.at("rescale_factor").refuse("above 0");
}

// EfficientNet may shift the rescaled values by 1, and divides by the deviation twice.
void read_efficientnet_steps(const Json& config, ImageRecipe& recipe) {
  if (config.get_or("rescale_offset", false) && config.get_or("do_rescale", true)) {
    for (double& mean : recipe.mean) mean += 1;
  }
  if (!config.get_or("include_top", true)) return;
  if (!config.get_or("do_normalize", true)) config.at("do_normalize").refuse("true, since include_top is");
  for (double& deviation : recipe.deviation) deviation *= deviation;
}

ImageRecipe read_image_recipe(const Json& config, const ImageProcessor& processor) {
  const std::string_view family = processor.family;
  const auto is_on = [&](std::string_view step, bool by_default, std::string_view setting) {
    return config.get_or(step, by_default || (family.empty() && config.find(setting)));
  };

  ImageRecipe recipe{.file_name = config.file_name(), .resampling = processor.resampling};
  if (is_on("do_resize", processor.size != 0, "size")) read_size(config, processor, recipe);
  if (family == "DPT") {
    recipe.keeps_proportions = config.get_or("keep_aspect_ratio", false);
    if (const std::optional<Json> multiple = config.find("ensure_multiple_of")) recipe.multiple = edge_of(*multiple);
  }
  if (processor.crop != ImageProcessor::kNever && is_on("do_center_crop", processor.crop != 0, "crop_size")) {
    const std::optional<Json> crop = processor.crop == 0 ? config.at("crop_size") : config.find("crop_size");
    recipe.center_crops.push_back(crop ? image_size_of(*crop) : ImageSize{processor.crop, processor.crop});
  }

  read_filter_and_scale(config, recipe);
  const bool normalises_by_default = processor.statistics != nullptr && family != "RTDetr";
  if (family != "MobileViT" && is_on("do_normalize", normalises_by_default, "image_mean"))
    read_statistics(config, processor.statistics, recipe);
  if (family == "EfficientNet") read_efficientnet_steps(config, recipe);
  if (family == "MobileViT" || family.empty())
    recipe.blue_first = config.get_or("do_flip_channel_order", !family.empty());
  return recipe;
}

// The sizes for training, which timm also uses by default.
ImageRecipe read_timm_recipe(const Json& config) {
  constexpr std::string_view kFilters[] = {"nearest", "lanczos", "bilinear", "bicubic", "box", "hamming"};
  const std::vector<Json> edges = config.at("input_size").items();
  if (edges.size() != 3) config.at("input_size").refuse("the channels, the height and the width");
  const ImageSize size = {edge_of(edges[1]), edge_of(edges[2])};
  const double kept = config.get_or("crop_pct", 0.875);
  if (std::isnan(kept) || kept < 0.01 || kept > 2) config.at("crop_pct").refuse("from 0.01 to 2");
  const auto uncropped = [&](int64_t edge) {
    return std::max<int64_t>(static_cast<int64_t>(static_cast<double>(edge) / kept), 1);
  };
  const auto* const filter = std::ranges::find(kFilters, config.get_or<std::string>("interpolation", "bicubic"));
  if (filter == std::end(kFilters)) config.at("interpolation").refuse("one of Pillow's filters, such as bicubic");
  ImageRecipe recipe = {.file_name = config.file_name(),
                        .resampling = static_cast<Resampling>(filter - kFilters),
                        .center_crops = {size},
                        .rounds_crop_to_even = true,
                        .mean = per_channel(config.at("mean"), /*must_be_positive=*/false),
                        .deviation = per_channel(config.at("std"), /*must_be_positive=*/true)};
  const auto mode = config.get_or<std::string>("crop_mode", "center");
  if (mode == "squash") {
    recipe.exact_size = {uncropped(size.height), uncropped(size.width)};
  } else if (mode == "center" && size.height == size.width) {
    recipe.shortest_edge = uncropped(size.height);
  } else {
    fail("{}: its crop_mode '{}' is not supported at its input_size. {}", config.file_name(), printable(mode),
         kOwnPreparation);
  }
  return recipe;
}

}  // namespace

std::optional<Json> find_image_config(const FileOpener& open_config) {
  const std::optional<Json> whole = find_json(open_config, "processor_config.json");
  const std::optional<Json> config = whole ? whole->find("image_processor") : std::nullopt;
  return config ? config : find_json(open_config, "preprocessor_config.json");
}

void read_pixel_steps(const Json& config, bool normalises_by_default, ImageRecipe& recipe) {
  read_filter_and_scale(config, recipe);
  if (config.get_or("do_normalize", normalises_by_default)) read_statistics(config, nullptr, recipe);
}

std::optional<ImageRecipe> load_image_recipe(const FileOpener& open_config, bool tolerates_unknown) {
  const std::optional<Json> config = find_image_config(open_config);
  if (!config) {
    const std::optional<Json> model = tolerates_unknown ? std::nullopt : find_json(open_config, "config.json");
    const std::optional<Json> of_timm = model ? model->find("pretrained_cfg") : std::nullopt;
    return of_timm ? std::optional(read_timm_recipe(*of_timm)) : std::nullopt;
  }
  const ImageProcessor processor = processor_of(*config, open_config, tolerates_unknown);
  ImageRecipe recipe = read_image_recipe(*config, processor);
  refuse_unread_steps(*config, processor, tolerates_unknown);
  return recipe;
}

}  // namespace nybble
