#pragma once

#include <cstdint>
#include <string>

#include "base/mapped_file.h"
#include "nybble/image.h"

namespace nybble {

constexpr int64_t kMostPixels = int64_t{1} << 28;  // Above the 200 million of the largest phone cameras.

// Throws if there would be no pixels, or too many to be a real picture.
void check_image_size(int64_t width, int64_t height);

// As Image::decode. Errors name `file`.
Image read_image(const Blob& file);

// The files among `paths`, with each folder's images in the order of their names. A folder with none is an error.
std::vector<std::filesystem::path> list_images(std::span<const std::string> paths);

}  // namespace nybble
