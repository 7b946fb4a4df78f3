#include "media/image.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "formats/read_settings.h"
#include "formats/sniff.h"
#include "formats/text.h"
#include "media/image_codecs.h"

namespace nybble {
namespace {

constexpr uint32_t kUpright = 1;

// Where an upright pixel is stored: its coordinates are swapped first, and then mirrored.
struct Turn {
  bool swap;
  bool mirror_x;
  bool mirror_y;
};

// For the EXIF orientations 1 to 8.
constexpr auto kTurns = std::to_array<Turn>({
    {false, false, false},
    {false, true, false},
    {false, true, true},
    {false, false, true},
    {true, false, false},
    {true, false, true},
    {true, true, true},
    {true, true, false},
});

// Cameras and editors write much broken EXIF data, and viewers then show the picture as it is stored.
uint32_t orientation_in(std::string_view exif) {
  constexpr uint32_t kOrientationTag = 0x0112;
  constexpr uint32_t kLongType = 4;
  constexpr size_t kEntrySize = 12;  // Tag, type, count and value, of 2, 2, 4 and 4 bytes.
  const bool big_endian = exif.starts_with("MM");
  const auto number = [&](size_t at, size_t width) {
    uint32_t value = 0;
    if (at + width > exif.size()) return value;
    for (size_t i = 0; i < width; ++i)
      value = value << 8 | static_cast<uint8_t>(exif[at + (big_endian ? i : width - 1 - i)]);
    return value;
  };
  const size_t directory = number(4, 4);
  for (size_t i = 0; i < number(directory, 2); ++i) {
    const size_t entry = directory + 2 + i * kEntrySize;
    if (number(entry, 2) != kOrientationTag) continue;
    const uint32_t orientation = number(entry + 8, number(entry + 2, 2) == kLongType ? 4 : 2);
    return orientation >= 1 && orientation <= kTurns.size() ? orientation : kUpright;
  }
  return kUpright;
}

Image upright(StoredImage stored) {
  const uint32_t orientation = orientation_in(stored.exif);
  if (orientation == kUpright) return std::move(stored.image);
  const Turn turn = kTurns[orientation - 1];
  const Image& source = stored.image;
  Image result = turn.swap ? Image::blank(source.height, source.width) : Image::blank(source.width, source.height);
  for (int64_t y = 0; y < result.height; ++y) {
    for (int64_t x = 0; x < result.width; ++x) {
      int64_t from_x = turn.swap ? y : x;
      int64_t from_y = turn.swap ? x : y;
      if (turn.mirror_x) from_x = source.width - 1 - from_x;
      if (turn.mirror_y) from_y = source.height - 1 - from_y;
      std::copy_n(source.pixel(from_x, from_y), Image::kChannels, result.pixel(x, y));
    }
  }
  return result;
}

}  // namespace

void check_image_size(int64_t width, int64_t height) {
  if (width < 1 || height < 1 || width > kMostPixels / height) {
    fail("an image of {} x {} pixels is not supported. Use one with 1 to {} pixels.", width, height, kMostPixels);
  }
}

Image Image::blank(int64_t width, int64_t height) {
  check_image_size(width, height);
  return {width, height, std::vector<uint8_t>(width * height * kChannels)};
}

Image read_image(const Blob& file) {
  const FileKind kind = sniff(file);
  return in_context(file.name, [&] {
    if (kind == FileKind::jpeg) return upright(decode_jpeg(file.text()));
    if (kind == FileKind::png) return upright(decode_png(file.text()));
    if (kind == FileKind::webp) return upright(decode_webp(file.text()));
    fail("this is {}. Save the picture as JPEG, PNG or WebP.", describe(kind));
  });
}

Image Image::load(const std::filesystem::path& file) { return read_image(map_file(file)); }
Image Image::decode(std::span<const std::byte> file) { return read_image({"the image", file}); }

std::vector<std::filesystem::path> list_images(std::span<const std::string> paths) {
  namespace fs = std::filesystem;
  // With kinds that are not read, so that such a picture is reported and not passed over.
  constexpr auto kImageNames =
      std::to_array<const char*>({"*.jpg", "*.jpeg", "*.jfif", "*.png", "*.webp", "*.heic", "*.avif"});
  std::vector<fs::path> images;
  for (const std::string& path : paths) {
    std::error_code error;
    if (!fs::is_directory(path, error)) {
      images.emplace_back(path);
      continue;
    }
    const ptrdiff_t earlier = std::ssize(images);
    for (fs::directory_iterator entry(path, error); !error && entry != end(entry); entry.increment(error)) {
      const std::string name = lower_case(entry->path().filename().string());
      std::error_code left_to_the_reader;
      if (!name.starts_with('.') && matches_any(name, kImageNames) && !entry->is_directory(left_to_the_reader))
        images.push_back(entry->path());
    }
    if (error) fail("{}: cannot list it: {}. Check its permissions.", path, error.message());
    if (std::ssize(images) == earlier) fail("{}: it holds no JPEG, PNG or WebP files. Name a folder that does.", path);
    std::sort(images.begin() + earlier, images.end());
  }
  return images;
}

}  // namespace nybble
