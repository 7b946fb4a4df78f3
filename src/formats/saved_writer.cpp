#include "formats/saved_writer.h"

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/atomic_file.h"
#include "base/error.h"
#include "base/shape.h"
#include "formats/safetensors.h"
#include "formats/saved_layout.h"

namespace nybble::saved {
namespace {

// Of the data's start and of each part's, so that every array is aligned for its type.
constexpr int64_t kPartAlignment = 8;

nlohmann::json part_json(const PartToSave& part) {
  nlohmann::json steps = nlohmann::json::array();
  for (const Rearrangement& step : part.arrangement.steps()) {
    if (step.is_transpose()) {
      steps.push_back({{"shape", step.shape}, {"order", step.order}});
    } else {
      steps.push_back({{"shape", step.shape}, {"starts", step.starts}, {"steps", step.steps}, {"sizes", step.sizes}});
    }
  }
  const WeightFormat& format = part.format;
  nlohmann::json entry = {
      {"arrangement", steps},        {"matrix", Shape{format.shape.rows, format.shape.channels, format.shape.taps}},
      {"encoding", "linear"},        {"bits", format.code.bits},
      {"group", format.scale.group}, {"symmetric", format.scale.symmetric}};
  if (format.scale.has_two_levels()) entry["groups_per_block"] = format.scale.groups_per_block;
  return entry;
}

std::string manifest_text(const Contents& contents) {
  nlohmann::json tensors = nlohmann::json::object();
  for (const auto& [name, tensor] : contents.tensors) {
    nlohmann::json& entry = tensors[name] = {{"dtype", safetensors_name(tensor.dtype)}, {"shape", tensor.shape}};
    if (tensor.blocks != nullptr) entry["blocks"] = tensor.blocks->name;
    if (tensor.is_computed) entry["computed"] = true;
    for (const PartToSave& part : tensor.parts) entry["parts"].push_back(part_json(part));
  }
  for (const auto& [name, original] : contents.aliases) tensors[name] = {{"same_as", original}};
  return nlohmann::json{{"tensors", tensors}}.dump();
}

struct PlacedArray {
  DType dtype = DType::uint8;
  Shape shape;
  int64_t begin = 0;  // From the end of the header.
  int64_t written = 0;
  uint32_t checksum = 0;

  int64_t end() const { return begin + element_count(shape) * static_cast<int64_t>(size_of(dtype)); }
};

// The header comes first but is known last, so room is left for the longest that it can be.
class ModelWriter {
 public:
  ModelWriter(const std::filesystem::path& path, const Contents& contents)
      : contents_(contents), manifest_(manifest_text(contents)), file_(path) {
    const auto add_bytes = [&](const std::string& name, std::span<const std::byte> bytes) {
      plain_.push_back(
          {name, Tensor::borrow(DType::uint8, {std::ssize(bytes)}, static_cast<const void*>(bytes.data()))});
    };
    for (const auto& [name, tensor] : contents.tensors) {
      if (tensor.data) plain_.push_back({data_array(name), *tensor.data});
      for (size_t index = 0; index < tensor.parts.size(); ++index) add_small_arrays(name, index, tensor.parts[index]);
    }
    for (const auto& [name, file] : contents.files) add_bytes(file_array(name), file.bytes);
    if (contents.description) add_bytes(kDescriptionArray, contents.description->bytes);
    add_bytes(kManifestArray, std::as_bytes(std::span(manifest_)));
    std::ranges::stable_sort(plain_, std::greater(),
                             [](const NamedTensor& array) { return size_of(array.tensor.dtype()); });
  }

  int64_t write() {
    reserve_header();
    for (const auto& [name, tensor] : contents_.tensors) {
      for (size_t index = 0; index < tensor.parts.size(); ++index) write_part(name, index, tensor.parts[index]);
    }
    for (const auto& [name, tensor] : plain_) {
      place(name, tensor.dtype(), tensor.shape());
      append(name, {tensor.data(), tensor.byte_size()});
    }
    write_header();
    if (contents_.check && !file_.unfinished().empty()) contents_.check(map_file(file_.unfinished()));
    file_.commit();
    return data_start_ + end_;
  }

 private:
  void add_small_arrays(const std::string& tensor, size_t index, const PartToSave& part) {
    const auto add = [&](const char* role, const std::vector<float>& values) {
      if (values.empty()) return;
      plain_.push_back({part_array(tensor, index, role), Tensor::borrow(values.data(), {std::ssize(values)})});
      version_ = std::max(version_, kVersionWithCorrections);
    };
    if (part.format.scale.has_two_levels()) version_ = std::max(version_, kVersionWithTwoLevels);
    add("input_scales", part.corrections.input_scales);
    add("shifts", part.corrections.shifts);
  }

  void reserve_header() {
    // The file's size has as many digits as it may need, and a part's padding may give its codes one more.
    size_t spare = std::numeric_limits<int64_t>::digits10;
    for (const auto& [name, tensor] : contents_.tensors) {
      for (size_t index = 0; index < tensor.parts.size(); ++index, ++spare)
        place_part(name, index, tensor.parts[index].format, DType::float32);
    }
    for (const auto& [name, tensor] : plain_) place(name, tensor.dtype(), tensor.shape());
    data_start_ = round_up(static_cast<int64_t>(sizeof(uint64_t) + header_text().size() + spare), kPartAlignment);
    end_ = 0;
  }

  void place(const std::string& name, DType dtype, Shape shape) {
    end_ = (arrays_[name] = {dtype, std::move(shape), end_}).end();
  }

  void place_part(const std::string& tensor, size_t index, const WeightFormat& format, DType level_type) {
    const Shape levels = {format.shape.rows, format.levels_per_row()};
    place(part_array(tensor, index, "factors"), DType::float32, {format.shape.rows});
    place(part_array(tensor, index, "scales"), level_type, levels);
    if (!format.scale.symmetric) place(part_array(tensor, index, "offsets"), level_type, levels);
    if (format.scale.has_two_levels())
      place(part_array(tensor, index, "multiples"), DType::int8, {format.shape.rows, format.groups_per_row(), 2});
    const int64_t codes_end = round_up(end_ + divide_up(format.shape.size() * format.code.bits, 8), kPartAlignment);
    place(part_array(tensor, index, "codes"), DType::uint8, {codes_end - end_});
  }

  void append(const std::string& name, std::span<const std::byte> bytes) {
    constexpr size_t kPiece = size_t{4} << 20;
    PlacedArray& array = arrays_.at(name);
    while (!bytes.empty()) {
      const std::span<const std::byte> piece = bytes.first(std::min(kPiece, bytes.size()));
      file_.write_at(data_start_ + array.begin + array.written, piece);
      array.checksum = checksum(piece, array.checksum);
      array.written += std::ssize(piece);
      bytes = bytes.subspan(piece.size());
    }
  }

  void write_part(const std::string& tensor, size_t index, const PartToSave& part) {
    const auto name = [&](const char* role) { return part_array(tensor, index, role); };
    const int64_t start = end_;
    part.produce([&](int64_t first_row, const Weights& batch) {
      if (first_row == 0) {
        end_ = start;
        place_part(tensor, index, part.format, batch.format.scale.dtype);
      }
      append(name("factors"), std::as_bytes(std::span(batch.row_factors)));
      append(name("scales"), {batch.scales.data(), batch.scales.byte_size()});
      if (batch.offsets) append(name("offsets"), {batch.offsets->data(), batch.offsets->byte_size()});
      if (batch.multiples) append(name("multiples"), {batch.multiples->data(), batch.multiples->byte_size()});
      const int64_t code_bytes = divide_up(batch.format.shape.size() * batch.format.code.bits, 8);
      append(name("codes"), {batch.data.data(), static_cast<size_t>(code_bytes)});
    });
    const PlacedArray& codes = arrays_.at(name("codes"));
    const int64_t padding = codes.end() - codes.begin - codes.written;
    NYBBLE_ASSERT(padding >= 0 && padding < kPartAlignment);
    append(name("codes"), std::vector<std::byte>(padding));
  }

  std::string header_text() const {
    std::string checksums;
    std::string entries;
    for (const auto& [name, array] : arrays_) {
      checksums += checksum_text(array.checksum);
      entries +=
          fmt::format(R"(,{}:{{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})", nlohmann::json(name).dump(),
                      safetensors_name(array.dtype), nlohmann::json(array.shape).dump(), array.begin, array.end());
    }
    return fmt::format(R"({}{}","version":"{}","source":"{}","file_size":"{}","checksums":"{}"}}{}}})", kOpening,
                       checksum_text(0), version_, kSourceNames.at(static_cast<size_t>(contents_.source_kind)),
                       data_start_ + end_, checksums, entries);
  }

  void write_header() {
    const uint64_t length = data_start_ - sizeof length;
    std::string header = header_text();
    NYBBLE_ASSERT(header.size() <= length);
    header.resize(length, ' ');
    header.replace(kOpening.size(), kChecksumDigits, header_checksum(header));
    file_.write_at(0, std::as_bytes(std::span(&length, 1)));
    file_.write_at(sizeof length, std::as_bytes(std::span(header)));
  }

  const Contents& contents_;
  std::string manifest_;
  AtomicFile file_;
  std::vector<NamedTensor> plain_;  // The arrays that are only copied.
  std::map<std::string, PlacedArray> arrays_;
  int64_t version_ = 1;
  int64_t data_start_ = 0;
  int64_t end_ = 0;
};

}  // namespace

int64_t write_model(const std::filesystem::path& path, const Contents& contents) {
  return ModelWriter(path, contents).write();
}

}  // namespace nybble::saved
