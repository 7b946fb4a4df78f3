#include "formats/sniff.h"

#include <algorithm>
#include <array>
#include <string>

#include "base/elements.h"
#include "base/error.h"
#include "formats/protobuf.h"
#include "formats/text.h"

namespace nybble {
namespace {

using namespace std::string_view_literals;

struct Signature {
  FileKind kind;
  std::string_view magic;
  size_t offset = 0;
};

constexpr auto kSignatures = std::to_array<Signature>({
    {FileKind::gguf, "GGUF"},
    {FileKind::npy, "\x93NUMPY"},
    {FileKind::zip, "PK\x03\x04"},
    {FileKind::zip, "PK\x05\x06"},
    {FileKind::gzip, "\x1F\x8B\x08"},
    {FileKind::jpeg, "\xFF\xD8\xFF"},
    {FileKind::png, "\x89PNG"},
    {FileKind::hdf5, "\x89HDF"},
    {FileKind::tflite, "TFL3", 4},
    {FileKind::ort, "ORTM", 4},
    {FileKind::pytorch, "\x80\x02\x8A\x0A"},
    {FileKind::other_image, "GIF8"},
    {FileKind::webp, "WEBPVP8", 8},
    {FileKind::other_image, "ftyphei", 4},
    {FileKind::other_image, "ftypavi", 4},
    {FileKind::other_image, "II*\0"sv},
    {FileKind::other_image, "MM\0*"sv},
    {FileKind::other_image, "BM"},
});

// The start of a text file, without its byte order mark and leading space.
std::string_view opening(std::string_view file) {
  constexpr size_t kEnough = 2048;
  if (file.starts_with(kUtf8Mark)) file.remove_prefix(kUtf8Mark.size());
  return trimmed(file.substr(0, kEnough));
}

bool is_web_page(std::string_view file) {
  const std::string start = lower_case(opening(file));
  if (!start.starts_with('<') || contains(start, "\0"sv)) return false;
  return std::ranges::any_of(std::array{"<!doctype html", "<html", "<head", "<body"},
                             [&](const char* tag) { return contains(start, tag); });
}

// A 64-bit length, which may be wrong, and then a JSON object.
bool is_safetensors(std::string_view file) {
  if (file.size() < 9 || file[7] != '\0' || file[8] != '{') return false;
  const std::string_view rest = opening(file.substr(9));
  return rest.empty() || rest.front() == '"' || rest.front() == '}';
}

// torch.save puts its pickle first.
bool is_zipped_pickle(std::string_view zip) {
  constexpr size_t kNameLength = 26;
  constexpr size_t kName = 30;
  return zip.size() > kName && zip.substr(kName, load_unaligned<uint16_t>(&zip[kNameLength])).ends_with("/data.pkl");
}

// Neither message has a signature. Field 2 is a number in a TensorProto and text in a ModelProto, whose graph is
// field 7.
FileKind protobuf_kind(std::string_view file) {
  using protobuf::WireType;
  bool has_element_type = false;
  bool has_graph = false;
  bool is_whole = true;
  try {
    protobuf::for_each_field(file, [&](const protobuf::Field& field) {
      has_element_type |= field.tag == 2 && field.type == WireType::varint;
      has_graph |= field.tag == 7 && field.type == WireType::length_delimited;
    });
  } catch (const Error&) {
    is_whole = false;
  }
  // Writers start with field 1: a model's version, or a tensor's first dimension. That tells a cut file from any other.
  const bool starts_well = file.front() == '\x08';
  if (has_element_type) return is_whole || starts_well ? FileKind::onnx_tensor : FileKind::unknown;
  return starts_well || (is_whole && has_graph) ? FileKind::onnx : FileKind::unknown;
}

}  // namespace

void refuse_placeholder(const Blob& file) {
  if (file.bytes.empty()) fail("{}: the file is empty. Download or save it again.", file.name);
  if (opening(file.text()).starts_with("version https://git-lfs.")) {
    fail("{}: this is a Git LFS pointer, not the file itself. Run `git lfs pull` in its repository.", file.name);
  }
  if (is_web_page(file.text())) {
    fail("{}: this is an HTML page, saved in place of the file. Download it again from its raw or download link.",
         file.name);
  }
}

FileKind sniff(const Blob& file) {
  refuse_placeholder(file);
  const std::string_view text = file.text();
  // First, because its length can look like any signature.
  if (is_safetensors(text)) return FileKind::safetensors;
  for (const auto& [kind, magic, offset] : kSignatures) {
    if (text.size() < offset || !text.substr(offset).starts_with(magic)) continue;
    return kind == FileKind::zip && is_zipped_pickle(text) ? FileKind::pytorch : kind;
  }
  if (opening(text).starts_with('{')) return FileKind::json;
  return protobuf_kind(text);
}

void require_kind(const Blob& file, FileKind expected) {
  const FileKind kind = sniff(file);
  if (kind != expected && kind != FileKind::unknown) {
    fail("{}: this is {}, not {}. Check that it is the right file.", file.name, describe(kind), describe(expected));
  }
}

std::string_view describe(FileKind kind) {
  switch (kind) {
    case FileKind::onnx: return "an ONNX model";
    case FileKind::onnx_tensor: return "an ONNX tensor";
    case FileKind::ort: return "a model in ONNX Runtime's own .ort format";
    case FileKind::safetensors: return "a safetensors file";
    case FileKind::gguf: return "a GGUF file";
    case FileKind::pytorch: return "a PyTorch pickle checkpoint";
    case FileKind::tflite: return "a TensorFlow Lite model";
    case FileKind::hdf5: return "an HDF5 file";
    case FileKind::npy: return "a NumPy array";
    case FileKind::zip: return "a zip or npz archive";
    case FileKind::gzip: return "a gzip archive";
    case FileKind::jpeg: return "a JPEG image";
    case FileKind::png: return "a PNG image";
    case FileKind::webp: return "a WebP image";
    case FileKind::other_image: return "a BMP, GIF, HEIF or TIFF image";
    case FileKind::json: return "a JSON file";
    case FileKind::unknown: break;
  }
  return "a file of an unknown format, or a truncated one";
}

}  // namespace nybble
