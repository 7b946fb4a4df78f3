#pragma once

#include <zlib.h>

#include <cstdint>
#include <string>

#include "formats/samples.h"

namespace nybble::test {

enum PngColour : uint8_t { kPngGrey = 0, kPngRgb = 2, kPngPalette = 3, kPngGreyAlpha = 4, kPngRgba = 6 };

inline std::string big_endian(uint32_t number) { return bytes_of<uint32_t>({__builtin_bswap32(number)}); }

inline std::string png_chunk(const std::string& type, const std::string& data) {
  const std::string body = type + data;
  return big_endian(data.size()) + body +
         big_endian(crc32_z(0, reinterpret_cast<const Bytef*>(body.data()), body.size()));
}

// `chunks` go before the pixels.
inline std::string png_file(uint32_t width, uint32_t height, uint8_t depth, PngColour colour,
                            const std::vector<std::vector<uint8_t>>& rows, const std::string& chunks = "") {
  std::string filtered;
  for (const auto& row : rows) filtered += '\0' + bytes_of(row);
  uLongf size = compressBound(filtered.size());
  std::string packed(size, '\0');
  compress(reinterpret_cast<Bytef*>(packed.data()), &size, reinterpret_cast<const Bytef*>(filtered.data()),
           filtered.size());
  packed.resize(size);
  const std::string header = big_endian(width) + big_endian(height) + bytes_of<uint8_t>({depth, colour, 0, 0, 0});
  return "\x89PNG\r\n\x1A\n" + png_chunk("IHDR", header) + chunks + png_chunk("IDAT", packed) + png_chunk("IEND", "");
}

}  // namespace nybble::test
