#include "cpu/kernels/codebook_units.h"

#include <array>
#include <span>
#include <vector>

#include "base/elements.h"
#include "quant/codebooks.h"

namespace nybble::cpu {
namespace {

constexpr uint32_t kOneInEachByte = 0x01010101;
constexpr uint32_t kEachNibble = 0x11111111;

// An entry's codes have two bits each if there are eight, and IQ1_M's have a third in common. Four have three bits.
uint32_t key_of(uint32_t entry, int quads) {
  if (quads == 1) return (entry & 0x0707) | (entry >> 13 & 0x3838);
  return (entry & 0x3333) | (entry >> 14 & 0xcccc) | (entry & 4) << 14;
}

class Book {
 public:
  Book() = default;

  // `twin` gives the second half of an IQ1 type's entries: those whose shift has the other sign.
  Book(std::span<const uint16_t> stored, const CodebookFormat& format, uint32_t (*twin)(uint32_t) = nullptr)
      : format_(format), index_by_key_(stored.empty() ? 0 : size_t{1} << 17) {
    const int width = format.quads == 1 ? 4 : 2;
    for (const uint16_t places : stored) {
      uint32_t entry = 0;
      for (int i = 0; i < 16 / width; ++i)
        entry |= (places >> i * width & ((1U << width) - 1)) << (i % 4 * 8 + i / 4 * 4);
      entries_.push_back(entry);
    }
    for (size_t index = 0; index < stored.size() && twin != nullptr; ++index) entries_.push_back(twin(entries_[index]));
    for (size_t index = 0; index < entries_.size(); ++index)
      index_by_key_[key_of(entries_[index], format.quads)] = static_cast<uint16_t>(index);
    // Whatever a damaged index says, it stays inside.
    entries_.resize(size_t{256} << format.high_bits);
    format_.entries = entries_.data();
  }
  Book(const Book&) = delete;
  Book& operator=(const Book&) = delete;

  const CodebookFormat& format() const { return format_; }
  uint32_t index_of(uint32_t entry) const { return index_by_key_[key_of(entry, format_.quads)]; }

 private:
  CodebookFormat format_;
  std::vector<uint32_t> entries_;
  std::vector<uint16_t> index_by_key_;
};

const Book& book_of(Codebook codebook) {
  // In the order of the enumeration.
  static const std::array books = {
      Book(),
      Book({}, {.has_signs = true}),
      Book(kIq1Codebook, {.quads = 2, .high_bits = 4}, [](uint32_t entry) { return 2 * kEachNibble - entry; }),
      Book(kIq1Codebook, {.quads = 2, .high_bits = 4}, [](uint32_t entry) { return 4 * kEachNibble | entry; }),
      Book(kIq2XxsCodebook, {.quads = 2, .has_signs = true}),
      Book(kIq2XsCodebook, {.quads = 2, .high_bits = 2, .has_signs = true}),
      Book(kIq2SCodebook, {.quads = 2, .high_bits = 2, .has_signs = true}),
      Book(kIq3XxsCodebook, {.quads = 1, .has_signs = true}),
      Book(kIq3SCodebook, {.quads = 1, .high_bits = 1, .has_signs = true})};
  return books.at(static_cast<size_t>(codebook));
}

}  // namespace

CodebookFormat codebook_format(Codebook codebook) {
  return codebook == Codebook::none ? CodebookFormat() : book_of(codebook).format();
}

void pack_codebook_lane(const WeightCode& code, const uint8_t* first, const uint8_t* second, int64_t lane,
                        int64_t lanes, std::byte* unit) {
  const Book& book = book_of(code.codebook);
  const CodebookFormat& format = book.format();
  const uint32_t sign_mask = format.has_signs ? kOneInEachByte << (code.bits - 1) : 0;
  uint32_t quads[kUnitVectors];
  uint32_t signs = 0;
  for (ptrdiff_t vector = 0; vector < kUnitVectors; ++vector) {
    const auto quad = load_unaligned<uint32_t>((vector % 2 == 0 ? first : second) + vector / 2 * 4);
    quads[vector] = quad & ~sign_mask;
    signs |= (quad & sign_mask) >> (code.bits - 1) << vector;
  }
  uint32_t high = 0;
  for (ptrdiff_t number = 0; number < format.indices(); ++number) {
    const uint32_t* const quad = quads + (format.quads == 1 ? number : number / 2 * 4 + number % 2);
    const uint32_t index = book.index_of(format.quads == 1 ? quad[0] : quad[0] | quad[2] << 4);
    unit[(number / 4 * lanes + lane) * 4 + number % 4] = static_cast<std::byte>(index);
    high |= index >> 8 << number * format.high_bits;
  }
  if (format.has_signs) store_unaligned(unit + format.indices() * lanes + 4 * lane, signs);
  std::byte* const high_bytes = unit + (format.lane_bytes() - format.high_bytes()) * lanes;
  for (int byte = 0; byte < format.high_bytes(); ++byte)
    high_bytes[format.high_bytes() * lane + byte] = static_cast<std::byte>(high >> 8 * byte);
}

}  // namespace nybble::cpu
