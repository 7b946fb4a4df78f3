#include "formats/npz.h"

#include <map>
#include <string>
#include <string_view>

#include "base/error.h"
#include "formats/npy.h"
#include "formats/sniff.h"
#include "formats/zip.h"

namespace nybble {
namespace {

constexpr std::string_view kSuffix = ".npy";

// No member can lead out of the folder that the archive is unzipped in, or end early for a reader in C.
std::string member_name(std::string_view array_name) {
  const auto is_separator = [](char letter) { return letter == '/' || letter == '\\'; };
  std::string name;
  for (const char letter : array_name) {
    if (is_separator(letter) && name.ends_with("..")) name += '_';
    name += letter == '\0' ? '_' : letter;
  }
  return name + std::string(kSuffix);
}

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
  std::vector<Tensor> arrays;
  std::vector<ZipMember> members;
  std::map<std::string, std::string_view> written;
  for (const auto& [name, tensor] : tensors) {
    const auto [member, is_new] = written.emplace(member_name(name), name);
    if (member->second != name)
      fail("{}: '{}' and '{}' cannot both be stored. Rename one of them.", path.string(), member->second, name);
    if (!is_new) continue;
    const Tensor& array = arrays.emplace_back(tensor.dtype() == DType::bfloat16 ? tensor.to(DType::float32) : tensor);
    members.push_back({member->first, npy_header(array.dtype(), array.shape()), {array.data(), array.byte_size()}});
  }
  write_zip(path, members);
}

}  // namespace nybble
