#include "formats/safetensors.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "base/shape.h"
#include "formats/bytes.h"
#include "formats/json.h"
#include "formats/sniff.h"

namespace nybble {
namespace {

constexpr uint64_t kLargestHeader = 100'000'000;

constexpr auto kTypes = std::to_array<std::pair<std::string_view, DType>>({
    {"F32", DType::float32},
    {"F16", DType::float16},
    {"BF16", DType::bfloat16},
    {"F64", DType::float64},
    {"I8", DType::int8},
    {"I16", DType::int16},
    {"I32", DType::int32},
    {"I64", DType::int64},
    {"U8", DType::uint8},
    {"U16", DType::uint16},
    {"U32", DType::uint32},
    {"U64", DType::uint64},
    {"BOOL", DType::boolean},
});

struct Entry {
  std::string name;
  std::string type;
  Shape shape;
  uint64_t begin;  // From the end of the header.
  uint64_t end;
};

std::string_view header_of(std::string_view file) {
  const auto length = number_at<uint64_t>(file, 0, "a header");
  const std::string_view header = slice(file, sizeof length, length, "its header");
  if (length == 0 || length > kLargestHeader) fail_damaged(fmt::format("its header has {} bytes", length));
  return header;
}

// In the order of their data.
std::vector<Entry> entries_of(const Json& header) {
  std::vector<Entry> entries;
  for (const auto& [name, entry] : header.members()) {
    if (name == "__metadata__") continue;
    const Json range = entry.at("data_offsets");
    const auto ends = range.as<std::vector<int64_t>>();
    if (ends.size() != 2 || ends[0] < 0 || ends[1] < ends[0]) range.refuse("a start and an end");
    entries.push_back({name, entry.get<std::string>("dtype"), entry.get<Shape>("shape"), static_cast<uint64_t>(ends[0]),
                       static_cast<uint64_t>(ends[1])});
  }
  std::ranges::sort(entries, {}, [](const Entry& entry) { return std::pair(entry.begin, entry.end); });
  return entries;
}

Tensor map_entry(const Blob& file, uint64_t data_start, const Entry& entry, ByteFloats byte_floats) {
  const bool is_code = byte_floats == ByteFloats::as_uint8 && (entry.type == "F8_E4M3" || entry.type == "F8_E8M0");
  const DType dtype = is_code ? DType::uint8 : safetensors_dtype(entry.type);
  const uint64_t size = element_count(entry.shape) * size_of(dtype);
  const std::string_view elements = slice(file.text(), data_start + entry.begin, size, "this tensor");
  if (entry.end - entry.begin != size) {
    fail_damaged(fmt::format("{} {} takes {} bytes, but its offsets span {}", name_of(dtype), shape_text(entry.shape),
                             size, entry.end - entry.begin));
  }
  return view_of(file, elements, dtype, entry.shape);
}

TensorsByName read_shard(const FileOpener& open, const Blob& index, const Json& shard) {
  const auto name = shard.as<std::string>();
  if (!stays_in_folder(name)) shard.refuse("a file inside the model's folder");
  const std::optional<Blob> file = open(name);
  if (!file) fail("{}: the shard '{}' is missing. Download or copy that file too.", index.name, printable(name));
  return read_safetensors(*file, ByteFloats::as_uint8);
}

TensorsByName read_shards(const FileOpener& open, const Blob& index) {
  TensorsByName tensors;
  std::map<std::string, TensorsByName> shards;
  for (const auto& [name, shard] : Json::parse(index).at("weight_map").members()) {
    const auto [place, is_new] = shards.try_emplace(shard.as<std::string>());
    auto& [shard_name, shard_tensors] = *place;
    if (is_new) shard_tensors = read_shard(open, index, shard);
    if (!shard_tensors.contains(name)) {
      fail("{}: it puts '{}' in {}, which lacks it. Download all files from one revision of the model.", index.name,
           printable(name), printable(shard_name));
    }
    tensors.insert(shard_tensors.extract(name));
  }
  // transformers also loads what a shard holds beyond the index.
  for (auto& [shard_name, unlisted] : shards) tensors.merge(unlisted);
  return tensors;
}

}  // namespace

DType safetensors_dtype(std::string_view type) {
  for (const auto& [name, dtype] : kTypes) {
    if (name == type) return dtype;
  }
  fail("the element type {} is not supported. Use the model's float32, float16 or bfloat16 weights.", printable(type));
}

std::string_view safetensors_name(DType dtype) {
  const auto* found = std::ranges::find(kTypes, dtype, [](const auto& type) { return type.second; });
  NYBBLE_ASSERT(found != kTypes.end());
  return found->first;
}

TensorsByName read_safetensors(const Blob& file, ByteFloats byte_floats) {
  require_kind(file, FileKind::safetensors);
  const std::string_view header = in_context(file.name, [&] { return header_of(file.text()); });
  const std::vector<Entry> entries = entries_of(Json::parse({file.name, std::as_bytes(std::span(header))}));
  const uint64_t data_start = sizeof(uint64_t) + header.size();

  return in_context(file.name, [&] {
    TensorsByName tensors;
    uint64_t covered = 0;
    for (const Entry& entry : entries) {
      in_context(fmt::format("tensor '{}'", printable(entry.name)), [&] {
        tensors[entry.name] = map_entry(file, data_start, entry, byte_floats);
        if (entry.begin != covered) fail_damaged("its data does not start where the previous tensor's ends");
      });
      covered = entry.end;
    }
    const uint64_t surplus = file.bytes.size() - data_start - covered;
    if (surplus != 0) fail_damaged(fmt::format("{} bytes follow its last tensor", surplus));
    return tensors;
  });
}

TensorsByName read_checkpoint(const FileOpener& open) {
  if (const std::optional<Blob> file = open(kWeightsFile)) return read_safetensors(*file, ByteFloats::as_uint8);
  if (const std::optional<Blob> index = open(kShardIndexFile)) return read_shards(open, *index);
  fail("{} is missing, and so is {}. Download or copy the model's weights too.", kWeightsFile, kShardIndexFile);
}

TensorsByName read_checkpoint(const FileOpener& open, const Json& file_name) {
  const auto name = file_name.as<std::string>();
  const bool is_index = name.ends_with(".safetensors.index.json");
  if (!stays_in_folder(name) || (!is_index && !name.ends_with(".safetensors")))
    file_name.refuse("a .safetensors file, or their index, inside the model's folder");
  const std::optional<Blob> file = open(name);
  if (!file) {
    fail("{}: its transformers_weights names '{}', which is missing. Download or copy that file too.",
         file_name.file_name(), printable(name));
  }
  return is_index ? read_shards(open, *file) : read_safetensors(*file, ByteFloats::as_uint8);
}

}  // namespace nybble
