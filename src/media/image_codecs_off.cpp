#include "base/error.h"
#include "media/image_codecs.h"

namespace nybble {
namespace {

[[noreturn]] void refuse_image() {
  fail("this build of nybble reads no images. Pass an .npy array, or build it with -DNYBBLE_IMAGES=ON.");
}

}  // namespace

StoredImage decode_jpeg(std::string_view /*file*/) { refuse_image(); }

StoredImage decode_png(std::string_view /*file*/) { refuse_image(); }

StoredImage decode_webp(std::string_view /*file*/) { refuse_image(); }

}  // namespace nybble
