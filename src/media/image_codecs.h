// The decoders behind read_image. A build without NYBBLE_IMAGES has versions that only say so.
#pragma once

#include <string>
#include <string_view>

#include "media/image.h"

namespace nybble {

struct StoredImage {
  Image image;       // Not yet upright.
  std::string exif;  // From its TIFF header on; empty if there is none.
};

StoredImage decode_jpeg(std::string_view file);
StoredImage decode_png(std::string_view file);
StoredImage decode_webp(std::string_view file);

}  // namespace nybble
