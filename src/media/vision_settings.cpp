// The members of VisionProcessor that read a model's files.
#include <array>

#include "base/error.h"
#include "formats/companion_files.h"
#include "formats/gguf.h"
#include "media/vision_processor.h"

namespace nybble {
namespace {

constexpr int64_t kLargestPart = 1 << 14;
constexpr int64_t kGemmaRows = 280;

// Provenance, padding to a batch, video, and what config.json says too.
constexpr std::array kIdleProcessorKeys = {
    "_*",           "*_version",       "*processor_class", "*processor_type",  "do_convert_rgb",
    "*data_format", "device",          "return_*",         "disable_grouping", "default_to_square",
    "do_pad",       "*image_seq_len*", "*patch_size",      "merge_size",       "pooling_kernel_size",
    "video_*",      "image_mean",      "image_std",        "rescale_factor",   "size"};

int64_t size_at(const std::optional<Json>& object, std::string_view key, int64_t usual, int64_t most = kLargestPart) {
  const int64_t size = object ? object->get_or(key, usual) : usual;
  if (object && (size < 1 || size > most)) object->at(key).refuse(fmt::format("from 1 to {}", most));
  return size;
}

}  // namespace

VisionProcessor::VisionProcessor(const ModelSource& source, Spell spell) {
  source.kind == ModelSource::Kind::gguf ? read_projector(source) : read_folder(source, spell);
  if (kind_ == Kind::smolvlm) {
    opening_ = "<fake_token_around_image>";
    if (tile_edge_ % square() != 0)
      fail("its tiles of {} pixels do not divide into squares of {}. Download the model again.", tile_edge_, square());
  }
}

void VisionProcessor::read_folder(const ModelSource& source, Spell spell) {
  const std::optional<Json> model = find_json(source.open_config, "config.json");
  const std::string type = model ? model->get_or<std::string>("model_type", "") : "";
  const bool is_smolvlm = type == "idefics3" || type == "smolvlm";
  if (!model || !(is_smolvlm || matches_any(type, std::array{"gemma4", "qwen3_vl", "qwen3_5", "qwen3_5_moe"})))
    fail("nybble gives images only to Gemma 4, Qwen3-VL, Qwen3.5 and SmolVLM. Leave them out, or use one of those.");
  const std::optional<Json> config = find_image_config(source.open_config);
  if (!config)
    fail("it has no preprocessor_config.json, which says how to prepare an image. Put that beside its config.json.");
  const std::optional<Json> vision = model->find("vision_config");
  const std::optional<Json> size = config->find("size");
  kind_ = is_smolvlm ? Kind::smolvlm : type == "gemma4" ? Kind::gemma4 : Kind::qwen;
  patch_ = size_at(vision, "patch_size", is_smolvlm ? 32 : 16);
  if (is_smolvlm) {
    merge_ = size_at(model, "scale_factor", 2);
    placeholder_ = spell(model->get_or<int64_t>("image_token_id", 128'257));
    tile_edge_ = size_at(config->find("max_image_size"), "longest_edge", 364);
    longest_edge_ = size_at(size, "longest_edge", int64_t{4} * 364);
    splits_ = config->get_or("do_image_splitting", true);
    pixels_.resampling = Resampling::lanczos;
  } else if (kind_ == Kind::gemma4) {
    merge_ = size_at(vision, "pooling_kernel_size", 3);
    placeholder_ = spell(model->get_or<int64_t>("image_token_id", 258'880));
    opening_ = spell(model->get_or<int64_t>("boi_token_id", 255'999));
    closing_ = spell(model->get_or<int64_t>("eoi_token_id", 258'882));
    most_pixels_ = size_at(config, "max_soft_tokens", kGemmaRows) * square() * square();
  } else {
    merge_ = size_at(vision, "spatial_merge_size", 2);
    placeholder_ = spell(model->get_or<int64_t>("image_token_id", 151'655));
    least_pixels_ =
        size_at(config, "min_pixels", size_at(size, "shortest_edge", int64_t{56} * 56, kMostPixels), kMostPixels);
    most_pixels_ =
        size_at(config, "max_pixels", size_at(size, "longest_edge", int64_t{28} * 28 * 1280, kMostPixels), kMostPixels);
  }
  read_pixel_steps(*config, /*normalises_by_default=*/kind_ != Kind::gemma4, pixels_);
  if (!config->get_or("do_resize", true)) config->at("do_resize").refuse("true");
  const auto unread = config->unread(
      [&](std::string_view key) { return matches_any(key, kIdleProcessorKeys) || config->at(key).is_off(); });
  in_context(config->file_name(), [&] {
    refuse_settings(unread, "setting", "Take it out of a copy of the model, if that runs right without it.");
  });
}

void VisionProcessor::read_projector(const ModelSource& source) {
  const std::optional<Blob> file = source.open_config(kProjectorFile);
  if (!file) fail("{}", kNoProjector);
  const Gguf gguf = Gguf::parse(*file);
  const auto number = [&](const std::string& key, int64_t usual, int64_t most = kLargestPart) {
    const int64_t value = gguf.get_or("clip.vision." + key, usual);
    if (value < 1 || value > most)
      fail("{}: 'clip.vision.{}' must be from 1 to {}. Download it again.", file->name, key, most);
    return value;
  };
  const std::string type = projector_type(gguf);
  patch_ = number("patch_size", 16);
  if (type == "idefics3") {
    kind_ = Kind::smolvlm;
    merge_ = number("projector.scale_factor", 2);
    placeholder_ = "<image>";
    tile_edge_ = number("image_size", 384);
    longest_edge_ = number("preproc_image_size", 4 * tile_edge_);
    pixels_.resampling = Resampling::lanczos;
  } else if (type == "gemma4v") {
    kind_ = Kind::gemma4;
    merge_ = number("projector.scale_factor", 3);
    placeholder_ = "<|image|>";
    opening_ = "<|image>";
    closing_ = "<image|>";
    most_pixels_ = kGemmaRows * square() * square();
    return;  // Its tower takes levels from 0 to 1.
  } else if (type == "qwen3vl_merger") {
    merge_ = number("spatial_merge_size", 2);
    placeholder_ = "<|image_pad|>";
    least_pixels_ = number("image_min_pixels", least_pixels_, kMostPixels);
    most_pixels_ = number("image_max_pixels", most_pixels_, kMostPixels);
  } else {
    fail("{}: projectors of type '{}' are not supported. Leave the images out.", file->name, printable(type));
  }
  pixels_.mean = gguf.get<std::vector<double>>("clip.vision.image_mean");
  pixels_.deviation = gguf.get<std::vector<double>>("clip.vision.image_std");
  if (pixels_.mean.size() != Image::kChannels || pixels_.deviation.size() != Image::kChannels)
    fail("{}: its image_mean and image_std must have three values each. Download it again.", file->name);
}

}  // namespace nybble
