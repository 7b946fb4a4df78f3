#include "media/image_preparation.h"

#include "base/elements.h"
#include "formats/samples.h"
#include "media/pictures.h"

namespace nybble::test {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;

const Image kTwoPixels = {2, 1, {255, 51, 0, 0, 102, 204}};
const TensorInfo kAnySize = {"x", DType::float32, {-1, -1, -1, -1}};

ImageSettings with_config(const std::string& json) {
  return {.open_config = opener({{"preprocessor_config.json", json}})};
}

// For values of up to 3 after three roundings to float32.
auto is_about(const std::vector<float>& values) { return Pointwise(FloatNear(1e-6), values); }

Tensor prepare_image(const Image& image, const TensorInfo& input, const ImageSettings& settings) {
  return ImagePreparer(input, settings).prepare(image).input.tensor;
}

std::vector<float> prepared(const TensorInfo& input, const ImageSettings& settings = {}) {
  return to_vector<float>(prepare_image(kTwoPixels, input, settings));
}

TEST(ImagePreparation, FindsTheLayoutAndSize) {
  const struct {
    Shape input;
    Shape expected;
    std::vector<std::string> names;
  } cases[] = {
      {{1, 3, 8, 6}, {1, 3, 8, 6}},
      {{-1, 8, 6, 3}, {1, 8, 6, 3}},
      {{1, 8, 6, 1}, {1, 8, 6, 1}},
      {{3, -1, -1}, {3, 20, 40}},
      {{-1, -1, 3}, {20, 40, 3}},
      {{-1, 28, 28}, {1, 28, 28}},
      {{-1, -1, -1, -1}, {1, 3, 20, 40}},
      {{1, 3, 48, -1}, {1, 3, 48, 96}},
      {{-1, -1, -1, -1}, {1, 20, 40, 3}, {"n", "h", "w", "num_channels"}},
  };
  for (const auto& c : cases) {
    EXPECT_EQ(prepare_image(Image::blank(40, 20), {"x", DType::float16, c.input, c.names}, {}).shape(), c.expected);
  }
}

TEST(ImagePreparation, ScalesFloatsButNotIntegers) {
  EXPECT_THAT(prepared({"x", DType::float32, {1, 3, 1, 2}}), is_about({1, 0, 0.2, 0.4, 0, 0.8}));
  EXPECT_THAT(prepared({"x", DType::uint8, {1, -1, -1, 3}}), ElementsAre(255, 51, 0, 0, 102, 204));
  EXPECT_THAT(prepared({"x", DType::uint8, {1, 1, 1, 2}}), ElementsAre(106, 83)) << "0.299 R + 0.587 G + 0.114 B";
}

TEST(ImagePreparation, OverridesAreInTheModelsOrderOnTheUnitScale) {
  ImageSettings settings = {
      .options = {.mean = {0.1, 0.2, 0.3}, .deviation = {0.5}, .channel_order = ChannelOrder::bgr}};
  const std::vector<float> expected = {-0.2, 1.4, 0, 0.4, 1.4, -0.6};
  EXPECT_THAT(prepared(kAnySize, settings), is_about(expected));
  settings.open_config = with_config(R"({"do_rescale": false, "image_mean": 9, "image_std": 9})").open_config;
  EXPECT_THAT(prepared(kAnySize, settings), is_about(expected));
}

TEST(ImagePreparation, AConfigsStatisticsFollowTheirColours) {
  const auto settings =
      with_config(R"({"image_mean": [1, 0, 0], "image_std": [1, 1, 2], "do_flip_channel_order": true})");
  EXPECT_THAT(prepared(kAnySize, settings), is_about({0, 0.4, 0.2, 0.4, 0, -1}));
}

TEST(ImagePreparation, ResizesAndCropsAsEachProcessorDoes) {
  Image image = Image::blank(45, 30);
  for (size_t i = 0; i < image.pixels.size(); ++i) image.pixels[i] = i * i % 251;
  const struct {
    const char* config;
    ImageSize resized;
    ImageSize cropped;
    Resampling resampling = Resampling::bicubic;
  } cases[] = {
      {R"({"feature_extractor_type": "ConvNextFeatureExtractor", "size": 224, "crop_pct": 0.875})",
       {256, 384},
       {224, 224}},
      {R"({"image_processor_type": "ConvNextImageProcessorFast"})", {384, 384}, {384, 384}},
      {R"({"image_processor_type": "ViTImageProcessor", "size": 32})", {32, 32}, {32, 32}, Resampling::bilinear},
      {R"({"image_processor_type": "CLIPImageProcessor", "size": 33, "crop_size": 32})", {33, 49}, {32, 32}},
      {R"({"image_processor_type": "LevitImageProcessor"})", {256, 384}, {224, 224}},
      {R"({"image_processor_type": "DetrImageProcessor", "size": 80, "max_size": 100, "do_pad": true})",
       {67, 100},
       {67, 100},
       Resampling::bilinear},
      {R"({"feature_extractor_type": "ImageFeatureExtractor", "size": {"height": 5, "width": 7}, "resample": 1})",
       {5, 7},
       {5, 7},
       Resampling::lanczos},
      {R"({"image_processor_type": "YolosImageProcessor", "size": 40})", {32, 48}, {32, 48}, Resampling::bilinear},
      {R"({"image_processor_type": "DPTImageProcessor", "size": 56, "keep_aspect_ratio": true,
           "ensure_multiple_of": 14, "do_pad": false, "size_divisor": null, "do_center_crop": true})",
       {42, 56},
       {42, 56}},
      {R"({"size": {"shortest_edge": 10}, "crop_size": [12, 4], "resample": 0})",
       {10, 15},
       {12, 4},
       Resampling::nearest},
      {R"({"image_processor_type": "ViTImageProcessor", "do_resize": false})", {30, 45}, {30, 45}},
  };
  for (const auto& c : cases) {
    const Tensor tensor = prepare_image(image, {"x", DType::uint8, {-1, -1, 3}}, with_config(c.config));
    EXPECT_THAT(tensor.shape(), ElementsAre(c.cropped.height, c.cropped.width, 3)) << c.config;
    const Rectangle middle = {(c.resized.height - c.cropped.height) >> 1, (c.resized.width - c.cropped.width) >> 1,
                              c.cropped.height, c.cropped.width};
    EXPECT_TRUE(to_vector<uint8_t>(tensor) == cropped(resize_image(image, c.resized, c.resampling), middle).pixels)
        << c.config;
  }
}

TEST(ImagePreparation, ACropIsPaddedAroundTheCenter) {
  const auto reds = [](const std::string& size) {
    const std::string config = R"({"do_resize": false, "do_center_crop": true, "crop_size": )" + size + "}";
    const Image image = {3, 2, {1, 0, 0, 2, 0, 0, 3, 0, 0, 4, 0, 0, 5, 0, 0, 6, 0, 0}};
    std::vector<int> levels =
        to_vector<int>(prepare_image(image, {"x", DType::uint8, {3, -1, -1}}, with_config(config)));
    levels.resize(levels.size() / Image::kChannels);
    return levels;
  };
  EXPECT_THAT(reds("[1, 2]"), ElementsAre(1, 2));
  EXPECT_THAT(reds("[3, 1]"), ElementsAre(0, 2, 5));
  EXPECT_THAT(reds("[1, 6]"), ElementsAre(0, 0, 1, 2, 3, 0));
}

TEST(ImagePreparation, AbsentKeysTakeTheProcessorsDefaults) {
  EXPECT_THAT(prepared(kAnySize, with_config(R"({"image_processor_type": "ViTImageProcessor", "do_resize": false})")),
              is_about({1, -1, -0.6, -0.2, -1, 0.6}));
}

TEST(ImagePreparation, RefusesConfigsThatItCannotFollow) {
  const std::pair<const char*, const char*> cases[] = {
      {R"({"size": 0})", "'size'"},
      {R"({"size": {"longest_edge": 9}})", "'size.height' is missing"},
      {R"({"resample": 9})", "'resample'"},
      {R"({"image_mean": 0, "image_std": [1, 0, 1]})", "'image_std'"},
      {R"({"image_mean": [0, 0], "image_std": 1})", "one number or three"},
      {R"({"size": 8, "crop_pct": 0})", "'crop_pct'"},
      {R"({"image_processor_type": "PoolFormerImageProcessor", "crop_pct": 0.9})", "not supported"},
      {R"({"keep_aspect_ratio": true})", "not supported"},
      {R"({"image_processor_type": "OtherImageProcessor", "size": 8})", "'OtherImageProcessor', is not supported"},
      {R"({"image_processor_type": "ViTImageProcessor", "size": 8, "do_blur": true})", "'do_blur' is not supported"},
      {R"({"image_processor_type": "ViTImageProcessor", "size": 8, "gamma": 2})", "'gamma' is not supported"},
      {R"({"image_processor_type": "DetrImageProcessor", "pad_size": [9, 9]})", "'pad_size' is not supported"},
      {R"({"size": {"max_height": 8, "max_width": 8}})", "'size.max_height'"},
      {R"({"size": 9})", "9 high and 9 wide"},
  };
  for (const auto& c : cases) {
    EXPECT_THAT([&] { prepared({"x", DType::float32, {1, 3, 8, 8}}, with_config(c.first)); },
                fails_with("preprocessor_config.json", c.second));
  }
}

TEST(ImagePreparation, RefusesInputsAndOverridesThatDoNotFit) {
  EXPECT_THAT([] { prepared({"ids", DType::int64, {1, 128}}); },
              fails_with("'ids'", "[1, 128]", "cannot take an image"));
  EXPECT_THAT([] { prepared({"x", DType::float32, {1, 4, 8, 8}}); }, fails_with("1 or 3 channels"));
  EXPECT_THAT([] { prepared({"x", DType::int8, {1, 3, 8, 8}}); }, fails_with("0 to 255"));
  EXPECT_THAT([] { prepared({"x", DType::uint8, {1, 3, 8, 8}}, {.options = {.mean = {0.5}}}); },
              fails_with("Give no mean"));
  EXPECT_THAT([] { prepared(kAnySize, {.options = {.mean = {1, 2}}}); }, fails_with("2 values"));
  EXPECT_THAT([] { prepared(kAnySize, {.options = {.deviation = {0}}}); }, fails_with("above 0"));
}

}  // namespace
}  // namespace nybble::test
