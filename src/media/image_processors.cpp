#include "media/image_processors.h"

#include <fmt/format.h>

#include <algorithm>

#include "formats/text.h"

namespace nybble {
namespace {

constexpr ImageStatistics kHalves = {{0.5, 0.5, 0.5}, {0.5, 0.5, 0.5}};
constexpr ImageStatistics kImageNet = {{0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}};
constexpr ImageStatistics kClip = {{0.48145466, 0.4578275, 0.40821073}, {0.26862954, 0.26130258, 0.27577711}};

constexpr int64_t kNoCrop = ImageProcessor::kNever;
constexpr Resampling kLinear = Resampling::bilinear;
constexpr Resampling kCubic = Resampling::bicubic;

constexpr auto kImageProcessors = std::to_array<ImageProcessor>({
    {"Beit", SizeRule::square, 224, 0, kCubic, &kHalves, "beit data2vec-vision"},
    {"Bit", SizeRule::shortest_edge, 224, 224, kCubic, &kClip, "bit dinov2 focalnet hiera"},
    {"Blip", SizeRule::square, 384, 0, kCubic, &kClip, "blip blip-2 instructblip"},
    {"ChineseCLIP", SizeRule::shortest_edge, 224, 224, kCubic, &kClip, "chinese_clip"},
    {"CLIP", SizeRule::shortest_edge, 224, 224, kCubic, &kClip, "aimv2 altclip clip florence2 git groupvit"},
    {"ConditionalDetr", SizeRule::detr, 800, kNoCrop, kLinear, &kImageNet, "conditional_detr"},
    {"ConvNext", SizeRule::convnext, 384, 0, kCubic, &kHalves, "convnext convnextv2 cvt regnet resnet"},
    {"DeformableDetr", SizeRule::detr, 800, kNoCrop, kLinear, &kImageNet, "deformable_detr"},
    {"DeiT", SizeRule::square, 256, 224, kCubic, &kHalves, "deit"},
    {"Detr", SizeRule::detr, 800, kNoCrop, kLinear, &kImageNet, "detr table-transformer"},
    {"DINOv3ViT", SizeRule::square, 224, 0, kLinear, &kImageNet, "dinov3_vit"},
    {"DPT", SizeRule::square, 384, kNoCrop, kCubic, &kHalves, "depth_anything dpt"},
    {"EfficientNet", SizeRule::square, 346, 0, kCubic, &kHalves, "align efficientnet"},
    {"GroundingDino", SizeRule::detr, 800, kNoCrop, kLinear, &kImageNet, "grounding-dino"},
    {"Levit", SizeRule::levit, 224, 224, kCubic, &kImageNet, "levit"},
    {"MobileNetV1", SizeRule::shortest_edge, 256, 224, kLinear, &kHalves, "mobilenet_v1"},
    {"MobileNetV2", SizeRule::shortest_edge, 256, 224, kLinear, &kHalves, "mobilenet_v2"},
    {"MobileViT", SizeRule::shortest_edge, 224, 256, kCubic, nullptr, "mobilevit mobilevitv2"},
    {"OwlViT", SizeRule::square, 768, 0, kCubic, &kClip, "owlvit"},
    {"Pvt", SizeRule::square, 224, 0, kCubic, &kImageNet, "pvt pvt_v2"},
    {"RTDetr", SizeRule::square, 640, kNoCrop, kLinear, &kImageNet, "rt_detr"},
    {"Segformer", SizeRule::square, 512, kNoCrop, kLinear, &kImageNet, "segformer upernet"},
    {"Siglip", SizeRule::square, 224, 0, kCubic, &kHalves, "siglip"},
    {"ViT", SizeRule::square, 224, 0, kLinear, &kHalves,
     "clipseg dinat ijepa swiftformer swin swinv2 trocr vit vit_mae vit_msn"},
    {"Yolos", SizeRule::detr, 800, kNoCrop, kLinear, &kImageNet, "yolos"},
});

}  // namespace

const ImageProcessor* find_image_processor(std::string_view family) {
  const auto found = std::ranges::find(kImageProcessors, family, &ImageProcessor::family);
  return found != kImageProcessors.end() ? &*found : nullptr;
}

const ImageProcessor* image_processor_for_model(std::string_view model_type) {
  const auto found = std::ranges::find_if(kImageProcessors, [&](const ImageProcessor& processor) {
    return contains(fmt::format(" {} ", processor.model_types), fmt::format(" {} ", model_type));
  });
  return found != kImageProcessors.end() ? &*found : nullptr;
}

}  // namespace nybble
