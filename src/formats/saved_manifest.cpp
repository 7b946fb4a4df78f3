#include "formats/saved_manifest.h"

#include <algorithm>
#include <numeric>

#include "base/shape.h"
#include "formats/bytes.h"
#include "formats/saved_layout.h"
#include "quant/two_levels.h"

namespace nybble::saved {
namespace {

constexpr size_t kMostListed = 32;
// Low enough that a start plus a step times a size cannot overflow.
constexpr int64_t kLargestListed = int64_t{1} << 31;

Shape read_numbers(const Json& list, int64_t least) {
  auto numbers = list.as<Shape>();
  const auto is_in_range = [least](int64_t number) { return number >= least && number <= kLargestListed; };
  if (numbers.size() > kMostListed || !std::ranges::all_of(numbers, is_in_range))
    list.refuse(fmt::format("a short list of numbers from {} to {}", least, kLargestListed));
  return numbers;
}

class ManifestReader {
 public:
  ManifestReader(const Json& manifest, const TensorsByName& arrays) : manifest_(manifest), arrays_(arrays) {}

  TensorCatalog read() const {
    TensorCatalog catalog;
    const auto entries = manifest_.at("tensors").members();
    for (const auto& [name, entry] : entries) {
      if (!entry.has("same_as")) catalog.add(read_tensor(name, entry));
    }
    for (const auto& [name, entry] : entries) {
      if (!entry.has("same_as")) continue;
      const std::shared_ptr<SourceTensor> original = catalog.find(entry.get<std::string>("same_as"));
      if (!original) entry.at("same_as").refuse("the name of another tensor");
      catalog.add_alias(name, original);
    }
    return catalog;
  }

 private:
  int64_t count_of(const Shape& shape) const {
    return in_context(manifest_.file_name(), [&] { return element_count(shape); });
  }

  [[noreturn]] void refuse_array(const std::string& name) const {
    fail("{}: the file is damaged: '{}' is missing, or is not what its manifest calls for. Download or save it again.",
         manifest_.file_name(), printable(name));
  }

  const Tensor& array(const std::string& name) const {
    const auto found = arrays_.find(name);
    if (found == arrays_.end()) refuse_array(name);
    return found->second;
  }

  const Tensor& array(const std::string& name, DType dtype, const Shape& shape) const {
    const Tensor& tensor = array(name);
    if (tensor.dtype() != dtype || tensor.shape() != shape) refuse_array(name);
    return tensor;
  }

  SourceTensor read_tensor(const std::string& name, const Json& entry) const {
    const auto type = entry.get<std::string>("dtype");
    SourceTensor tensor = {.name = name,
                           .dtype = in_context(manifest_.file_name(), [&] { return safetensors_dtype(type); }),
                           .shape = entry.get<Shape>("shape"),
                           .is_computed = entry.get_or("computed", false),
                           .is_saved = true};
    const int64_t count = count_of(tensor.shape);
    if (const std::optional<Json> blocks = entry.find("blocks")) {
      tensor.blocks = find_block_type(blocks->as<std::string>());
      if (tensor.blocks == nullptr || tensor.dtype != DType::float32 || tensor.shape.empty() ||
          tensor.shape.back() % tensor.blocks->weights != 0) {
        blocks->refuse("a GGUF type whose blocks fill the tensor's rows");
      }
      tensor.data = array(data_array(name), DType::uint8, {count / tensor.blocks->weights * tensor.blocks->bytes});
    } else if (arrays_.contains(data_array(name))) {
      tensor.data = array(data_array(name), tensor.dtype, tensor.shape);
    }
    if (const std::optional<Json> parts = entry.find("parts")) {
      for (const Json& part : parts->items()) tensor.parts.push_back(read_part(name, tensor.parts.size(), part, count));
    }
    return tensor;
  }

  // `count` is that of the elements before the step, and becomes that of those after it.
  void read_step(const Json& step, Arrangement& arrangement, int64_t& count) const {
    const Shape shape = read_numbers(step.at("shape"), 1);
    if (count_of(shape) != count) step.at("shape").refuse(fmt::format("a shape with {} elements", count));
    if (const std::optional<Json> listed = step.find("order")) {
      const Shape order = read_numbers(*listed, 0);
      Shape axes(shape.size());
      std::iota(axes.begin(), axes.end(), 0);
      if (!std::ranges::is_permutation(order, axes)) listed->refuse("an order of the shape's axes");
      return arrangement.transpose(shape, order);
    }
    const auto per_axis = [&](const char* key, int64_t least) {
      Shape numbers = read_numbers(step.at(key), least);
      if (numbers.size() != shape.size()) step.at(key).refuse("a number for each axis");
      return numbers;
    };
    const Shape sizes = per_axis("sizes", 1);
    count = count_of(sizes);
    arrangement.window(shape, per_axis("starts", -kLargestListed), per_axis("steps", -kLargestListed), sizes);
  }

  WeightFormat read_format(const Json& part, int64_t count) const {
    if (part.get<std::string>("encoding") != "linear") part.at("encoding").refuse("linear");
    const Shape sizes = read_numbers(part.at("matrix"), 1);
    if (sizes.size() != 3 || count_of(sizes) != count)
      part.at("matrix").refuse(fmt::format("rows, channels and taps that make {} elements", count));
    const WeightShape shape = {.rows = sizes[0], .taps = sizes[2], .channels = sizes[1]};
    const auto bits = part.get<int64_t>("bits");
    if (std::ranges::find(kCodeWidths, bits) == kCodeWidths.end()) part.at("bits").refuse("2, 3, 4, 5, 6 or 8");
    const auto group = part.get<int64_t>("group");
    if (group != kWholeRow && (group < kSmallestGroup || group >= shape.depth()))
      part.at("group").refuse("0, or from 16 to less than a row");
    WeightFormat format = {shape, {static_cast<int>(bits)}, {.group = group, .symmetric = part.get<bool>("symmetric")}};
    if (const std::optional<Json> listed = part.find("groups_per_block")) {
      const auto groups = listed->as<int64_t>();
      if (groups < 2 || groups > kMostGroupsPerBlock || group != kTwoLevelGroup || shape.taps != 1 ||
          shape.channels % (groups * group) != 0 || format.scale.symmetric || bits > kMostTwoLevelBits) {
        listed->refuse("from 2 to 16, and make whole blocks of groups of 32 that have offsets and at most 6 bits");
      }
      format.scale.groups_per_block = static_cast<int>(groups);
      format.scale.multiple_bits = 8;
    }
    return format;
  }

  QuantizedPart read_part(const std::string& tensor, size_t index, const Json& entry, int64_t count) const {
    QuantizedPart part;
    for (const Json& step : entry.at("arrangement").items()) read_step(step, part.arrangement, count);
    Weights& weights = part.weights;
    WeightFormat& format = weights.format = read_format(entry, count);
    const auto name = [&](const char* role) { return part_array(tensor, index, role); };

    const bool is_wide = array(name("scales")).dtype() == DType::float32 && !format.scale.has_two_levels();
    format.scale.dtype = is_wide ? DType::float32 : DType::float16;
    if (format.scale.has_two_levels())
      weights.multiples = array(name("multiples"), DType::int8, {format.shape.rows, format.groups_per_row(), 2});
    weights.scales = array(name("scales"), format.scale.dtype, {format.shape.rows, format.levels_per_row()});
    if (!format.scale.symmetric) weights.offsets = array(name("offsets"), format.scale.dtype, weights.scales.shape());
    weights.row_factors = to_vector<float>(array(name("factors"), DType::float32, {format.shape.rows}));
    weights.row_stride = format.shape.depth() * format.code.bits;
    weights.data = array(name("codes"));
    if (weights.data.dtype() != DType::uint8 || weights.data.size() < divide_up(count * format.code.bits, 8))
      refuse_array(name("codes"));

    const auto floats_if_there = [&](const char* role, int64_t size) {
      return arrays_.contains(name(role)) ? to_vector<float>(array(name(role), DType::float32, {size}))
                                          : std::vector<float>();
    };
    part.corrections = {floats_if_there("input_scales", format.shape.channels),
                        floats_if_there("shifts", format.shape.rows)};
    return part;
  }

  const Json& manifest_;
  const TensorsByName& arrays_;
};

}  // namespace

TensorCatalog read_manifest(const Json& manifest, const TensorsByName& arrays) {
  return ManifestReader(manifest, arrays).read();
}

}  // namespace nybble::saved
