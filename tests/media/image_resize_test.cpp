#include "media/image_resize.h"

#include <gmock/gmock.h>

#include "media/frame.h"
#include "media/pictures.h"

namespace nybble::test {
namespace {

uint32_t fnv1a(const Image& image) {
  uint32_t hash = 2166136261;
  for (const uint8_t byte : image.pixels) hash = (hash ^ byte) * 16777619;
  return hash;
}

TEST(ImageResize, EqualsPillow) {
  const ImageSize sizes[] = {{10, 11}, {50, 61}, {7, 40}, {23, 5}};
  // The hashes of Image.resize(...).tobytes() for the same pattern, from Pillow 13.0.
  const struct {
    Resampling resampling;
    uint32_t hashes[4];
  } cases[] = {
      {Resampling::nearest, {0x6E6EC265, 0xBA4445FD, 0x55B8A093, 0xD43A7F41}},
      {Resampling::lanczos, {0x2465887B, 0x26B89020, 0x1993F38F, 0xD06F17BB}},
      {Resampling::bilinear, {0xF9653026, 0x543F7E58, 0x021420A2, 0x68DBA38F}},
      {Resampling::bicubic, {0xBF278B0A, 0xB852F9D0, 0x3E3659DB, 0x500AE36B}},
      {Resampling::box, {0x523C9AA8, 0xBA4445FD, 0x54117B21, 0x208B48BA}},
      {Resampling::hamming, {0x5895EDED, 0x6F9A3928, 0xFCE7A0F3, 0x0FF53E22}},
  };
  for (const auto& c : cases) {
    for (size_t i = 0; i < std::size(sizes); ++i) {
      EXPECT_EQ(fnv1a(resize_image(pattern(37, 23), sizes[i], c.resampling)), c.hashes[i])
          << "filter " << static_cast<int>(c.resampling) << ", size " << i;
    }
  }
}

TEST(ImageResize, AWindowHasTheSamePixelsAsTheWhole) {
  const Image image = pattern(37, 23);
  for (int filter = 0; filter <= static_cast<int>(Resampling::hamming); ++filter) {
    const auto resampling = static_cast<Resampling>(filter);
    for (const ImageSize size : {ImageSize{9, 50}, {60, 11}, {23, 14}, {8, 37}, {70, 91}}) {
      for (const Rectangle& window : {Rectangle{2, 3, 4, 7}, {0, 10, size.height, 1}, {7, 0, 1, size.width}}) {
        EXPECT_EQ(resize_window(completed(image.frame()), size, resampling, window, 3).pixels,
                  cropped(resize_image(image, size, resampling), window).pixels)
            << filter << ": " << size.height << " x " << size.width << ", " << window.height << " x " << window.width;
      }
    }
  }
}

TEST(ImageResize, CropsFromASizeThatWouldNotFitInMemory) {
  Image line = Image::blank(1, 40'000);
  std::fill_n(line.pixel(0, 19'000), 2000 * Image::kChannels, 200);
  const Image middle =
      resize_window(completed(line.frame()), {8'960'000, 224}, Resampling::bicubic, {4'479'888, 0, 224, 224});
  EXPECT_THAT(middle.pixels, testing::Each(200));
}

}  // namespace
}  // namespace nybble::test
