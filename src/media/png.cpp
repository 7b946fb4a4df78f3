#include <png.h>

#include <array>
#include <csetjmp>
#include <cstring>
#include <new>

#include "formats/bytes.h"
#include "media/image_codecs.h"

namespace nybble {
namespace {

class PngDecoder {
 public:
  explicit PngDecoder(std::string_view file)
      : unread_(file),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, leave, [](png_structp, png_const_charp) {})),
        info_(png_create_info_struct(png_)) {}
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }

  StoredImage decode() {
    if (info_ == nullptr) throw std::bad_alloc();
    guarded([&] {
      png_set_read_fn(png_, this, read);
      png_read_info(png_, info_);
    });
    const int64_t width = png_get_image_width(png_, info_);
    const int64_t height = png_get_image_height(png_, info_);
    if (png_get_rowbytes(png_, info_) * height / kBestDeflateRatio > unread_.size()) {
      fail_truncated(fmt::format("it is too small for {} x {} pixels", width, height));
    }
    StoredImage stored{Image::blank(width, height)};
    guarded([&] { read_pixels(stored.image); });
    stored.exif = exif();
    return stored;
  }

 private:
  [[noreturn]] static void leave(png_structp png, png_const_charp reason) {
    auto& decoder = *static_cast<PngDecoder*>(png_get_error_ptr(png));
    std::strncpy(decoder.reason_.data(), reason, decoder.reason_.size() - 1);
    png_longjmp(png, 1);
  }

  static void read(png_structp png, png_bytep target, size_t count) {
    auto& decoder = *static_cast<PngDecoder*>(png_get_io_ptr(png));
    decoder.ran_out_ = count > decoder.unread_.size();
    if (decoder.ran_out_) png_longjmp(png, 1);
    decoder.unread_.remove_prefix(decoder.unread_.copy(reinterpret_cast<char*>(target), count));
  }

  // libpng reports errors by jumping out of `work`, which therefore must own nothing that has a destructor.
  template <class Work>
  void guarded(const Work& work) {
    if (setjmp(png_jmpbuf(png_)) != 0) {
      if (ran_out_) fail_truncated("it ends before the picture does");
      fail("cannot decode this PNG: {}. Download or save it again.", printable(reason_.data()));
    }
    work();
  }

  void read_pixels(Image& image) {
    png_set_expand(png_);
    png_set_scale_16(png_);
    png_set_strip_alpha(png_);
    png_set_gray_to_rgb(png_);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    NYBBLE_ASSERT(png_get_rowbytes(png_, info_) == static_cast<size_t>(image.width) * Image::kChannels);
    for (int pass = 0; pass < passes; ++pass) {
      for (int64_t y = 0; y < image.height; ++y) png_read_row(png_, image.pixel(0, y), nullptr);
    }
    png_read_end(png_, info_);
  }

  std::string exif() const {
    png_uint_32 size = 0;
    png_bytep data = nullptr;
    if (png_get_eXIf_1(png_, info_, &size, &data) == 0) return "";
    return {reinterpret_cast<const char*>(data), size};
  }

  std::string_view unread_;
  bool ran_out_ = false;
  std::array<char, 200> reason_{};
  png_structp png_;
  png_infop info_;
};

}  // namespace

StoredImage decode_png(std::string_view file) { return PngDecoder(file).decode(); }

}  // namespace nybble
