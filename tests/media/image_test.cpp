#include "media/image.h"

#include <cstdio>
#include <cstdlib>

// This needs <cstdio>.
#include <jpeglib.h>

#include "media/png_sample.h"

namespace nybble::test {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using Bytes = std::vector<uint8_t>;

constexpr int kBlock = 8;

// Flat 8 x 8 blocks, three across and two down, which JPEG keeps exactly at its best quality.
std::string jpeg_file(J_COLOR_SPACE space, const std::vector<Bytes>& blocks, const std::string& exif = "",
                      bool progressive = false) {
  jpeg_compress_struct jpeg{};
  jpeg_error_mgr errors{};
  jpeg.err = jpeg_std_error(&errors);
  jpeg_create_compress(&jpeg);
  unsigned char* memory = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&jpeg, &memory, &size);
  jpeg.image_width = 3 * kBlock;
  jpeg.image_height = 2 * kBlock;
  jpeg.input_components = static_cast<int>(blocks[0].size());
  jpeg.in_color_space = space;
  jpeg_set_defaults(&jpeg);
  jpeg_set_colorspace(&jpeg, space);
  jpeg_set_quality(&jpeg, 100, TRUE);
  if (progressive) jpeg_simple_progression(&jpeg);
  jpeg_start_compress(&jpeg, TRUE);
  const std::string marker = "Exif\0\0"s + exif;
  if (!exif.empty())
    jpeg_write_marker(&jpeg, JPEG_APP0 + 1, reinterpret_cast<const JOCTET*>(marker.data()), marker.size());
  for (int y = 0; y < 2 * kBlock; ++y) {
    Bytes row;
    for (int x = 0; x < 3 * kBlock; ++x) {
      const Bytes& block = blocks[(y / kBlock * 3 + x / kBlock) % blocks.size()];
      row.insert(row.end(), block.begin(), block.end());
    }
    JSAMPROW start = row.data();
    jpeg_write_scanlines(&jpeg, &start, 1);
  }
  jpeg_finish_compress(&jpeg);
  jpeg_destroy_compress(&jpeg);
  std::string file(reinterpret_cast<char*>(memory), size);
  std::free(memory);
  return file;
}

std::string exif_with(char orientation, bool big) {
  return big ? "MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0"s + orientation + "\0\0\0\0\0\0"s
             : "II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0"s + orientation + "\0\0\0\0\0\0\0"s;
}

Bytes reds(const Image& image, int step) {
  Bytes values;
  for (int64_t y = 0; y < image.height; y += step) {
    for (int64_t x = 0; x < image.width; x += step) values.push_back(*image.pixel(x, y));
  }
  return values;
}

Bytes first_pixel(const std::string& file) {
  Bytes pixels = read_image(blob(file)).pixels;
  pixels.resize(Image::kChannels);
  return pixels;
}

TEST(Image, TurnsEveryOrientationUpright) {
  const Bytes upright[] = {{1, 2, 3, 4, 5, 6}, {3, 2, 1, 6, 5, 4}, {6, 5, 4, 3, 2, 1},
                           {4, 5, 6, 1, 2, 3}, {1, 4, 2, 5, 3, 6}, {4, 1, 5, 2, 6, 3},
                           {6, 3, 5, 2, 4, 1}, {3, 6, 2, 5, 1, 4}, {1, 2, 3, 4, 5, 6}};
  for (char orientation = 1; orientation <= 9; ++orientation) {
    const Image jpeg =
        read_image(blob(jpeg_file(JCS_GRAYSCALE, {{1}, {2}, {3}, {4}, {5}, {6}}, exif_with(orientation, true))));
    const Image png = read_image(
        blob(png_file(3, 2, 8, kPngGrey, {{1, 2, 3}, {4, 5, 6}}, png_chunk("eXIf", exif_with(orientation, false)))));
    EXPECT_EQ(reds(jpeg, kBlock), upright[orientation - 1]) << int{orientation};
    EXPECT_EQ(reds(png, 1), upright[orientation - 1]) << int{orientation};
    EXPECT_EQ(png.width, orientation >= 5 && orientation <= 8 ? 2 : 3);
  }
}

TEST(Image, EveryJpegColourSpaceBecomesRgb) {
  EXPECT_THAT(first_pixel(jpeg_file(JCS_GRAYSCALE, {{90}})), ElementsAre(90, 90, 90));
  EXPECT_THAT(first_pixel(jpeg_file(JCS_RGB, {{10, 20, 30}}, "", /*progressive=*/true)), ElementsAre(10, 20, 30));
  EXPECT_THAT(first_pixel(jpeg_file(JCS_CMYK, {{255, 102, 0, 200}})), ElementsAre(200, 80, 0));
}

TEST(Image, EveryPngColourTypeBecomesRgb) {
  const std::string palette = png_chunk("PLTE", "\1\2\3\4\5\6") + png_chunk("tRNS", "\0\0"s);
  EXPECT_THAT(first_pixel(png_file(1, 1, 1, kPngPalette, {{0x80}}, palette)), ElementsAre(4, 5, 6));
  EXPECT_THAT(first_pixel(png_file(1, 1, 2, kPngGrey, {{0x80}})), ElementsAre(170, 170, 170));
  EXPECT_THAT(first_pixel(png_file(1, 1, 16, kPngGrey, {{0x80, 0x80}})), ElementsAre(128, 128, 128));
  EXPECT_THAT(first_pixel(png_file(1, 1, 16, kPngRgb, {{0xFF, 0xFF, 0x00, 0xFF, 0, 0}})), ElementsAre(255, 1, 0));
  EXPECT_THAT(first_pixel(png_file(1, 1, 8, kPngGreyAlpha, {{7, 100}})), ElementsAre(7, 7, 7));
  EXPECT_THAT(first_pixel(png_file(1, 1, 8, kPngRgba, {{7, 8, 9, 0}})), ElementsAre(7, 8, 9));
}

TEST(Image, RefusesCutsAndSurvivesDamage) {
  const std::vector<Bytes> blocks = {{1, 2, 3}, {200, 100, 0}};
  for (const std::string& file :
       {jpeg_file(JCS_RGB, blocks, exif_with(6, true)), jpeg_file(JCS_RGB, blocks, "", /*progressive=*/true),
        png_file(2, 1, 8, kPngGrey, {{1, 2}})}) {
    expect_cuts_refused(file, {0, 2, 20, file.size() / 2, file.size() - 10, file.size() - 1}, read_image);
    expect_damage_survived(file, read_image);
  }
}

TEST(Image, RefusesAJpegWhoseDataStopsEarly) {
  std::string file = jpeg_file(JCS_RGB, {{1, 2, 3}, {200, 100, 0}});
  file.erase(file.size() - 12, 10);
  EXPECT_THAT([&] { read_image(blob(file, "x.jpg")); }, fails_with("x.jpg", "premature end"));
}

TEST(Image, RefusesHugeSizesBeforeAllocating) {
  std::string jpeg = jpeg_file(JCS_GRAYSCALE, {{1}});
  jpeg.replace(jpeg.find("\xFF\xC0") + 5, 4, "\x3F\xFF\x3F\xFF");
  EXPECT_THAT([&] { read_image(blob(jpeg)); }, fails_with("too small for 16383 x 16383"));
  EXPECT_THAT([] { read_image(blob(png_file(16000, 16000, 8, kPngRgb, {{1}}))); },
              fails_with("too small for 16000 x 16000"));
  EXPECT_THAT([] { Image::blank(65000, 65000); }, fails_with("65000 x 65000"));
}

TEST(Image, NamesOtherFormats) {
  EXPECT_THAT([] { read_image(blob("GIF89a", "x.jpg")); }, fails_with("x.jpg", "GIF", "JPEG, PNG or WebP"));
}

TEST(Image, InterlacedPngsEqualPlainOnes) {
  SKIP_WITHOUT_TEST_DATA();
  const std::filesystem::path suite = data_folder() / "image-formats/pngsuite";
  int pairs = 0;
  for (const auto& entry : std::filesystem::directory_iterator(suite)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with('i')) continue;
    EXPECT_EQ(read_image(map_file(entry.path())).pixels, read_image(map_file(suite / name.substr(1))).pixels) << name;
    ++pairs;
  }
  EXPECT_EQ(pairs, 30);
}

TEST(Image, ReadsRealJpegs) {
  SKIP_WITHOUT_TEST_DATA();
  const auto read = [](const std::string& name) {
    return read_image(map_file(data_folder() / "image-formats" / name));
  };
  for (const char* name : {"exif/Landscape_1.jpg", "exif/Landscape_3.jpg", "exif/Landscape_6.jpg"}) {
    const Image image = read(name);
    EXPECT_EQ(image.width, 1800);
    EXPECT_EQ(image.height, 1200);
  }
  EXPECT_EQ(read("libjpeg-turbo/testimgari.jpg").pixels, read("libjpeg-turbo/testimgint.jpg").pixels);
  EXPECT_THAT([&] { read("libjpeg-turbo/monkey12.jpg"); }, fails_with("monkey12.jpg", "12-bit"));
}

}  // namespace
}  // namespace nybble::test
