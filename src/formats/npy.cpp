#include "formats/npy.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <utility>

#include "base/shape.h"
#include "formats/bytes.h"
#include "formats/sniff.h"
#include "formats/text.h"

namespace nybble {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kMostDimensions = 64;  // NumPy's own limit.

constexpr auto kNpyTypes = std::to_array<std::pair<std::string_view, DType>>({
    {"f4", DType::float32},
    {"f2", DType::float16},
    {"f8", DType::float64},
    {"i1", DType::int8},
    {"i2", DType::int16},
    {"i4", DType::int32},
    {"i8", DType::int64},
    {"u1", DType::uint8},
    {"u2", DType::uint16},
    {"u4", DType::uint32},
    {"u8", DType::uint64},
    {"b1", DType::boolean},
});

struct Header {
  DType dtype;
  bool big_endian;
  bool fortran_order;
  Shape shape;
};

// Reads a Python dict such as {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  Header parse() {
    std::optional<std::string_view> descr;
    std::optional<bool> fortran_order;
    std::optional<Shape> shape;
    expect("{");
    until("}", [&] {
      const std::string_view key = string();
      expect(":");
      if (key == "descr") {
        if (accept("[")) fail("it holds a structured array, which is not supported. Save each field as an array.");
        descr = string();
      } else if (key == "fortran_order") {
        fortran_order = boolean();
      } else if (key == "shape") {
        shape = tuple();
      } else {
        malformed();
      }
    });
    if (!descr || !fortran_order || !shape) malformed();
    return {dtype_named(*descr), descr->starts_with('>'), *fortran_order, *shape};
  }

 private:
  [[noreturn]] static void malformed() { fail_damaged("its header does not describe an array"); }

  static DType dtype_named(std::string_view descr) {
    const std::string_view code = trimmed(descr, "<>|=");
    for (const auto& [name, dtype] : kNpyTypes) {
      if (name == code) return dtype;
    }
    if (code.starts_with('O')) fail("it holds pickled Python objects. Save an array of numbers instead.");
    fail("its element type '{}' is not supported. Save it as floats, integers or bool.", printable(descr));
  }

  bool accept(std::string_view token) {
    rest_ = trimmed(rest_);
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) malformed();
  }

  // Items with commas between them, and perhaps after the last.
  template <class ReadItem>
  void until(std::string_view closing, const ReadItem& read_item) {
    while (!accept(closing)) {
      read_item();
      if (!accept(",")) return expect(closing);
    }
  }

  std::string_view take(size_t count) {
    if (count == std::string_view::npos) malformed();
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::string_view string() {
    const std::string_view quote = trimmed(rest_).starts_with('"') ? "\"" : "'";
    expect(quote);
    const std::string_view text = take(rest_.find(quote));
    expect(quote);
    return text;
  }

  bool boolean() {
    if (accept("True")) return true;
    expect("False");
    return false;
  }

  Shape tuple() {
    Shape sizes;
    expect("(");
    until(")", [&] {
      const std::optional<uint64_t> size = parse_unsigned(take(rest_.find_first_not_of("0123456789")));
      if (!size || !std::in_range<int64_t>(*size) || sizes.size() == kMostDimensions) malformed();
      accept("L");  // Python 2's long integers.
      sizes.push_back(static_cast<int64_t>(*size));
    });
    return sizes;
  }

  std::string_view rest_;
};

// `source` holds the elements with the first index running fastest.
Tensor from_fortran_order(const Tensor& source) {
  const Shape& shape = source.shape();
  const Shape strides = dense_strides(shape);
  const size_t width = size_of(source.dtype());
  Tensor result = Tensor::zeros(source.dtype(), shape);
  std::byte* const target = result.mutable_data();
  Shape index(shape.size());
  int64_t offset = 0;
  for (int64_t i = 0; i < source.size(); ++i) {
    std::memcpy(target + offset * width, source.data() + i * width, width);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      offset += strides[axis];
      if (++index[axis] < shape[axis]) break;
      offset -= strides[axis] * std::exchange(index[axis], 0);
    }
  }
  return result;
}

Tensor with_bytes_swapped(const Tensor& source) {
  Tensor result = source.to(source.dtype());
  std::byte* const bytes = result.mutable_data();
  const size_t width = size_of(source.dtype());
  for (size_t at = 0; at < result.byte_size(); at += width) std::reverse(bytes + at, bytes + at + width);
  return result;
}

Tensor read_array(const Blob& file) {
  const std::string_view text = file.text();
  if (slice(text, 0, kMagic.size(), "a header") != kMagic)
    fail("this is not an npy file. Save the array with np.save.");
  const auto version = number_at<uint8_t>(text, kMagic.size(), "a header");
  if (version < 1 || version > 3)
    fail("npy version {} is not supported. Save the array in version 1, 2 or 3.", version);
  const uint64_t length =
      version == 1 ? number_at<uint16_t>(text, 8, "a header") : number_at<uint32_t>(text, 8, "a header");
  const uint64_t start = version == 1 ? 10 : 12;
  const Header header = HeaderParser(slice(text, start, length, "its header")).parse();

  const uint64_t size = element_count(header.shape) * size_of(header.dtype);
  const std::string what = fmt::format("{} {}", name_of(header.dtype), shape_text(header.shape));
  Tensor tensor = view_of(file, slice(text, start + length, size, what), header.dtype, header.shape);
  if (header.fortran_order) tensor = from_fortran_order(tensor);
  if (header.big_endian) tensor = with_bytes_swapped(tensor);
  return is_aligned(tensor) ? tensor : tensor.to(tensor.dtype());
}

}  // namespace

Tensor read_npy(const Blob& file) {
  require_kind(file, FileKind::npy);
  return in_context(file.name, [&] { return read_array(file); });
}

std::string npy_header(DType dtype, const Shape& shape) {
  constexpr int64_t kPrefixSize = 10;
  constexpr int64_t kDataAlignment = 64;
  if (shape.size() > kMostDimensions) {
    fail("NumPy cannot hold {} dimensions. Reshape the tensor to {} or fewer.", shape.size(), kMostDimensions);
  }
  const auto* const type = std::ranges::find(kNpyTypes, dtype, [](const auto& row) { return row.second; });
  NYBBLE_ASSERT(type != kNpyTypes.end());
  std::string dict =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}", size_of(dtype) == 1 ? '|' : '<',
                  type->first, fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
  const int64_t length = round_up(kPrefixSize + std::ssize(dict) + 1, kDataAlignment) - kPrefixSize;
  dict.resize(length, ' ');
  dict.back() = '\n';
  std::string header(kMagic);
  header += {'\x01', '\x00', static_cast<char>(length & 0xFF), static_cast<char>(length >> 8)};
  return header + dict;
}

}  // namespace nybble
