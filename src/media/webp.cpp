#include <webp/decode.h>
#include <webp/demux.h>

#include <memory>

#include "formats/bytes.h"
#include "media/image_codecs.h"

namespace nybble {

// Of an animation it gives the first frame, as Pillow does.
StoredImage decode_webp(std::string_view file) {
  const WebPData data = {reinterpret_cast<const uint8_t*>(file.data()), file.size()};
  WebPDemuxState state = WEBP_DEMUX_PARSE_ERROR;
  const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> chunks(WebPDemuxPartial(&data, &state),
                                                                        WebPDemuxDelete);
  if (state == WEBP_DEMUX_PARSING_HEADER || state == WEBP_DEMUX_PARSED_HEADER)
    fail_truncated("it ends before the picture does");
  const auto refuse = [] { fail("cannot decode this WebP. Download or save it again."); };
  WebPIterator first = {};
  if (!chunks || WebPDemuxGetFrame(chunks.get(), 1, &first) == 0) refuse();

  StoredImage stored = {Image::blank(WebPDemuxGetI(chunks.get(), WEBP_FF_CANVAS_WIDTH),
                                     WebPDemuxGetI(chunks.get(), WEBP_FF_CANVAS_HEIGHT))};
  Image& image = stored.image;
  uint8_t* const corner = image.pixel(first.x_offset, first.y_offset);
  const size_t room = image.pixels.data() + image.pixels.size() - corner;
  if (WebPDecodeRGBInto(first.fragment.bytes, first.fragment.size, corner, room,
                        static_cast<int>(image.width * Image::kChannels)) == nullptr)
    refuse();

  constexpr std::string_view kJpegMark("Exif\0\0", 6);
  if (WebPChunkIterator exif; WebPDemuxGetChunk(chunks.get(), "EXIF", 1, &exif) != 0) {
    const std::string_view bytes(reinterpret_cast<const char*>(exif.chunk.bytes), exif.chunk.size);
    stored.exif = bytes.substr(bytes.starts_with(kJpegMark) ? kJpegMark.size() : 0);
  }
  return stored;
}

}  // namespace nybble
