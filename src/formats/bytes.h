// What the readers share: bounds checks, and the errors for a file that fails them.
#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <string_view>

#include "base/elements.h"
#include "base/error.h"
#include "base/mapped_file.h"

namespace nybble {

static_assert(std::endian::native == std::endian::little, "files are read in place, and they are little-endian");

// Deflate cannot shrink data further than this, which bounds what a small file may claim to hold.
constexpr uint64_t kBestDeflateRatio = 1032;

[[noreturn]] inline void fail_truncated(std::string_view detail) {
  fail("the file is truncated: {}. Download or save it again.", detail);
}

[[noreturn]] inline void fail_damaged(std::string_view detail) {
  fail("the file is damaged: {}. Download or save it again.", detail);
}

// `size` bytes at `offset`, both of which may come from the file. `what` names them if they are not all there.
inline std::string_view slice(std::string_view file, uint64_t offset, uint64_t size, std::string_view what) {
  if (offset > file.size() || size > file.size() - offset) {
    fail_truncated(
        fmt::format("at {} bytes it is too small for {} ({} bytes at offset {})", file.size(), what, size, offset));
  }
  return file.substr(offset, size);
}

template <class T>
T number_at(std::string_view file, uint64_t offset, std::string_view what) {
  return load_unaligned<T>(slice(file, offset, sizeof(T), what).data());
}

// A read-only tensor over `elements`, which lie in `file`.
inline Tensor view_of(const Blob& file, std::string_view elements, DType dtype, const Shape& shape) {
  Tensor tensor = Tensor::borrow(dtype, shape, static_cast<const void*>(elements.data()), file.owner);
  NYBBLE_ASSERT(tensor.byte_size() == elements.size());
  return tensor;
}

}  // namespace nybble
