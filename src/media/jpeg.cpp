#include <array>
#include <csetjmp>
#include <cstdio>
#include <vector>

// These need <cstdio>, and this order.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "formats/bytes.h"
#include "media/image_codecs.h"

namespace nybble {
namespace {

constexpr int kExifMarker = JPEG_APP0 + 1;
constexpr std::string_view kExifPrefix{"Exif\0\0", 6};

// After these warnings libjpeg makes up the pixels that it could not read.
bool loses_pixels(int warning) {
  switch (warning) {
    case JWRN_JPEG_EOF:
    case JWRN_HIT_MARKER:
    case JWRN_HUFF_BAD_CODE:
#ifdef D_ARITH_CODING_SUPPORTED
    case JWRN_ARITH_BAD_CODE:
#endif
    case JWRN_MUST_RESYNC: return true;
    default: return false;
  }
}

// The samples are inverted, as Adobe writes them: 255 is no ink.
void cmyk_to_rgb(const std::vector<uint8_t>& row, uint8_t* rgb) {
  for (size_t at = 0; at < row.size(); at += 4) {
    for (size_t channel = 0; channel < 3; ++channel) *rgb++ = (row[at + channel] * row[at + 3] + 127) / 255;
  }
}

class JpegDecoder {
 public:
  JpegDecoder() {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = leave;
    errors_.emit_message = [](j_common_ptr jpeg, int level) {
      if (level < 0 && loses_pixels(jpeg->err->msg_code)) leave(jpeg);
    };
  }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(&jpeg_); }

  StoredImage decode(std::string_view file) {
    guarded([&] {
      jpeg_create_decompress(&jpeg_);
      jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(file.data()), file.size());
      jpeg_save_markers(&jpeg_, kExifMarker, 0xFFFF);
      jpeg_read_header(&jpeg_, TRUE);
    });
    // Huffman coding takes at least a bit for each block of 64 pixels.
    if (jpeg_.arith_code == FALSE && uint64_t{jpeg_.image_width} * jpeg_.image_height > file.size() * 8 * 64) {
      fail_truncated(fmt::format("it is too small for {} x {} pixels", jpeg_.image_width, jpeg_.image_height));
    }
    StoredImage stored{Image::blank(jpeg_.image_width, jpeg_.image_height), exif()};
    read_pixels(stored.image);
    return stored;
  }

 private:
  [[noreturn]] static void leave(j_common_ptr jpeg) {
    std::longjmp(static_cast<JpegDecoder*>(jpeg->client_data)->escape_, 1);
  }

  // libjpeg reports errors by jumping out of `work`, which therefore must own nothing that has a destructor.
  template <class Work>
  void guarded(const Work& work) {
    if (setjmp(escape_) != 0) refuse();
    work();
  }

  [[noreturn]] void refuse() {
    if (errors_.msg_code == JWRN_JPEG_EOF) fail_truncated("it ends before the picture does");
    if (errors_.msg_code == JERR_BAD_PRECISION) {
      fail("JPEG with {}-bit samples is not supported. Save the picture as PNG or 8-bit JPEG.", jpeg_.data_precision);
    }
    std::array<char, JMSG_LENGTH_MAX> reason{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&jpeg_), reason.data());
    fail("cannot decode this JPEG: {}. Download or save it again.", reason.data());
  }

  std::string exif() const {
    for (jpeg_saved_marker_ptr marker = jpeg_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (data.starts_with(kExifPrefix)) return std::string(data.substr(kExifPrefix.size()));
    }
    return "";
  }

  void read_pixels(Image& image) {
    const bool is_cmyk = jpeg_.jpeg_color_space == JCS_CMYK || jpeg_.jpeg_color_space == JCS_YCCK;
    jpeg_.out_color_space = is_cmyk ? JCS_CMYK : JCS_RGB;
    std::vector<uint8_t> inks(is_cmyk ? image.width * 4 : 0);
    guarded([&] {
      jpeg_start_decompress(&jpeg_);
      for (int64_t y = 0; y < image.height; ++y) {
        JSAMPROW row = is_cmyk ? inks.data() : image.pixel(0, y);
        jpeg_read_scanlines(&jpeg_, &row, 1);
        if (is_cmyk) cmyk_to_rgb(inks, image.pixel(0, y));
      }
      jpeg_finish_decompress(&jpeg_);
    });
  }

  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  std::jmp_buf escape_{};
};

}  // namespace

StoredImage decode_jpeg(std::string_view file) { return JpegDecoder().decode(file); }

}  // namespace nybble
