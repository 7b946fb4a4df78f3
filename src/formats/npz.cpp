#include "formats/npz.h"

#include <set>
#include <string>
#include <string_view>

#include "base/error.h"
#include "formats/npy.h"
#include "formats/sniff.h"
#include "formats/zip.h"

namespace nybble {
namespace {

constexpr std::string_view kSuffix = ".npy";

}  // namespace

std::vector<NamedTensor> read_npz(const Blob& file) {
  require_kind(file, FileKind::zip);
  return in_context(file.name, [&] {
    std::vector<NamedTensor> tensors;
    for (Blob& member : read_zip(file)) {
      std::string name = member.name;
      // Zipping npy files by hand adds folders, and on macOS their attributes.
      if (name.ends_with('/') || name.starts_with("__MACOSX/")) continue;
      if (name.ends_with(kSuffix)) name.resize(name.size() - kSuffix.size());
      member.name = printable(member.name);
      tensors.push_back({std::move(name), read_npy(member)});
    }
    return tensors;
  });
}

void write_npz(const std::filesystem::path& path, std::span<const NamedTensor> tensors) {
  ZipWriter zip(path);
  std::set<std::string_view> written;
  for (const auto& [name, tensor] : tensors) {
    if (!written.insert(name).second) continue;
    const Tensor array = tensor.dtype() == DType::bfloat16 ? tensor.to(DType::float32) : tensor;
    const std::string header = npy_header(array.dtype(), array.shape());
    zip.add(name + std::string(kSuffix), {std::as_bytes(std::span(header)), {array.data(), array.byte_size()}});
  }
  zip.commit();
}

}  // namespace nybble
