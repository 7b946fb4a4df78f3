#include <cmath>

#include "base/elements.h"
#include "formats/samples.h"
#include "media/image_preparation.h"
#include "media/pictures.h"

namespace nybble::test {
namespace {

using Colour = std::array<double, 3>;

// Noise in a buffer of exactly the frame's size, so that a sanitizer sees any read past it.
struct NoisyFrame {
  NoisyFrame(PixelFormat format, int64_t width, int64_t height, int64_t padding) : frame{format, width, height} {
    const int64_t pixel_bytes = format >= PixelFormat::grey ? 1 : format >= PixelFormat::rgba ? 4 : 3;
    const int count = format == PixelFormat::i420 ? 3 : format >= PixelFormat::nv12 ? 2 : 1;
    for (int plane = 0; plane < count; ++plane) {
      const int64_t row_bytes = plane == 0 ? width * pixel_bytes : (width + 1) / 2 * (count == 2 ? 2 : 1);
      const int64_t rows = plane == 0 ? height : (height + 1) / 2;
      planes[plane].resize(rows * (row_bytes + padding) - padding);
      for (size_t i = 0; i < planes[plane].size(); ++i)
        planes[plane][i] = (i * i * 11 + i * 29 + size_t{77} * plane) % 251;
      frame.planes[plane] = planes[plane].data();
      frame.strides[plane] = row_bytes + padding;
    }
  }

  double sample(int plane, int64_t y, int64_t at) const { return planes[plane][y * frame.strides[plane] + at]; }

  // Red, green and blue, or Y, U and V.
  Colour stored(int64_t x, int64_t y) const {
    switch (frame.format) {
      case PixelFormat::rgb: return {sample(0, y, 3 * x), sample(0, y, 3 * x + 1), sample(0, y, 3 * x + 2)};
      case PixelFormat::bgr: return {sample(0, y, 3 * x + 2), sample(0, y, 3 * x + 1), sample(0, y, 3 * x)};
      case PixelFormat::rgba: return {sample(0, y, 4 * x), sample(0, y, 4 * x + 1), sample(0, y, 4 * x + 2)};
      case PixelFormat::bgra: return {sample(0, y, 4 * x + 2), sample(0, y, 4 * x + 1), sample(0, y, 4 * x)};
      case PixelFormat::grey: return {sample(0, y, x), sample(0, y, x), sample(0, y, x)};
      case PixelFormat::nv12: return {sample(0, y, x), sample(1, y / 2, x / 2 * 2), sample(1, y / 2, x / 2 * 2 + 1)};
      case PixelFormat::nv21: return {sample(0, y, x), sample(1, y / 2, x / 2 * 2 + 1), sample(1, y / 2, x / 2 * 2)};
      default: return {sample(0, y, x), sample(1, y / 2, x / 2), sample(2, y / 2, x / 2)};
    }
  }

  // From the standards' luma weights.
  Colour in_rgb(const Colour& stored) const {
    if (frame.format < PixelFormat::nv12) return stored;
    const double red = frame.colors == YuvColors::bt709 ? 0.2126 : 0.299;
    const double blue = frame.colors == YuvColors::bt709 ? 0.0722 : 0.114;
    const bool is_full = frame.colors == YuvColors::jpeg;
    const double y = is_full ? stored[0] : (stored[0] - 16) * 255 / 219;
    const double chroma_gain = is_full ? 2 : 2 * 255.0 / 224;
    const double r = y + (stored[2] - 128) * chroma_gain * (1 - red);
    const double b = y + (stored[1] - 128) * chroma_gain * (1 - blue);
    Colour colour = {r, (y - red * r - blue * b) / (1 - red - blue), b};
    for (double& level : colour) level = std::clamp(level, 0.0, 255.0);
    return colour;
  }

  Colour at(double x, double y) const {
    x = std::clamp(x - 0.5, 0.0, static_cast<double>(frame.width - 1));
    y = std::clamp(y - 0.5, 0.0, static_cast<double>(frame.height - 1));
    Colour sum = {};
    for (int64_t row = 0; row < frame.height; ++row) {
      for (int64_t column = 0; column < frame.width; ++column) {
        const double share = std::max(1 - std::abs(x - static_cast<double>(column)), 0.0) *
                             std::max(1 - std::abs(y - static_cast<double>(row)), 0.0);
        for (size_t i = 0; share > 0 && i < sum.size(); ++i) sum[i] += share * stored(column, row)[i];
      }
    }
    return in_rgb(sum);
  }

  std::array<std::vector<uint8_t>, 3> planes;
  Frame frame;
};

const TensorInfo kOpenInput = {"x", DType::float32, {1, 3, -1, -1}};

void expect_blends_of_four_pixels(const NoisyFrame& source, ImageSize size, Fit fit) {
  const PreparedImage prepared =
      ImagePreparer(kOpenInput, {.options = {.resize = size, .fit = fit}}).prepare(source.frame, 2);
  const std::span<const float> values = prepared.input.tensor.values<float>();
  ASSERT_THAT(prepared.input.tensor.shape(), testing::ElementsAre(1, 3, size.height, size.width));
  const ImagePlacement& placement = prepared.placement;
  for (int64_t pixel = 0; pixel < size.height * size.width; ++pixel) {
    const auto [row, column] = std::div(pixel, size.width);
    const double x = (static_cast<double>(column) + 0.5 - placement.left) / placement.scale_x;
    const double y = (static_cast<double>(row) + 0.5 - placement.top) / placement.scale_y;
    const bool is_bar =
        x < 0 || y < 0 || x > static_cast<double>(source.frame.width) || y > static_cast<double>(source.frame.height);
    ASSERT_TRUE(fit == Fit::letterbox || !is_bar);
    const Colour want = is_bar ? Colour{114, 114, 114} : source.at(x, y);
    for (int64_t channel = 0; channel < 3; ++channel)
      ASSERT_NEAR(values[channel * size.height * size.width + pixel] * 255, want[channel], 1e-3)
          << row << ", " << column;
  }
}

TEST(Frames, EveryFormatIsSampledAtAnySizeAndStride) {
  int count = 0;
  for (int format = 0; format <= static_cast<int>(PixelFormat::i420); ++format) {
    for (const ImageSize from : {ImageSize{1, 1}, {2, 6}, {13, 7}, {12, 20}}) {
      for (const ImageSize to : {ImageSize{1, 1}, from, {5, 9}, {17, 10}}) {
        for (const Fit fit : {Fit::stretch, Fit::crop, Fit::letterbox}) {
          NoisyFrame source(static_cast<PixelFormat>(format), from.width, from.height, ++count % 2 == 0 ? 0 : 5);
          source.frame.colors = static_cast<YuvColors>(count / 3 % 3);
          SCOPED_TRACE(testing::Message() << "format " << format << ", case " << count);
          expect_blends_of_four_pixels(source, to, fit);
        }
      }
    }
  }
}

TEST(Frames, ACropAndALetterboxKeepProportionsAroundTheMiddle) {
  const Image image = pattern(40, 20);
  const auto placed = [&](Fit fit) {
    const ImagePlacement at =
        ImagePreparer(kOpenInput, {.options = {.resize = {{10, 10}}, .fit = fit}}).prepare(image).placement;
    return std::array{at.left, at.top, at.scale_x, at.scale_y};
  };
  EXPECT_THAT(placed(Fit::stretch), testing::ElementsAre(0, 0, 0.25, 0.5));
  EXPECT_THAT(placed(Fit::crop), testing::ElementsAre(-5, 0, 0.5, 0.5));
  EXPECT_THAT(placed(Fit::letterbox), testing::ElementsAre(0, 2, 0.25, 0.25));
}

TEST(Frames, ThreadsAndLayoutsChangeNoValue) {
  const NoisyFrame source(PixelFormat::nv12, 301, 203, 3);
  for (const bool antialias : {false, true}) {
    const ImageSettings settings = {
        .options = {.mean = {0.1, 0.2, 0.3}, .resize = {{150, 170}}, .fit = Fit::letterbox, .antialias = antialias}};
    const auto planar = to_vector<float>(ImagePreparer(kOpenInput, settings).prepare(source.frame, 1).input.tensor);
    const auto last = to_vector<float>(
        ImagePreparer({"x", DType::float32, {-1, -1, 3}}, settings).prepare(source.frame, 3).input.tensor);
    for (size_t i = 0; i < last.size(); ++i) ASSERT_EQ(last[i], planar[i % 3 * 150 * 170 + i / 3]) << i;
  }
}

TEST(Frames, PlanesThatAreLeftOutFollowEachOther) {
  for (const PixelFormat format : {PixelFormat::nv21, PixelFormat::i420}) {
    const NoisyFrame source(format, 7, 5, 0);
    std::vector<uint8_t> joined;
    for (const std::vector<uint8_t>& plane : source.planes) joined.insert(joined.end(), plane.begin(), plane.end());
    EXPECT_EQ(Image::copy_of({format, 7, 5, {joined.data()}}).pixels, Image::copy_of(source.frame).pixels);
  }
}

TEST(Frames, OneThatCannotBeRightIsRefused) {
  const std::array<uint8_t, 12> pixels = {};
  EXPECT_THAT([] { Image::copy_of({PixelFormat::rgb, 2, 2}); }, fails_with("no pixels"));
  EXPECT_THAT([&] { Image::copy_of({PixelFormat::rgb, 2, 2, {pixels.data()}, {5}}); },
              fails_with("rows of 6 bytes", "stride of 5"));
  EXPECT_THAT([&] { Image::copy_of({PixelFormat::rgb, 0, 2, {pixels.data()}}); }, fails_with("0"));
}

}  // namespace
}  // namespace nybble::test
