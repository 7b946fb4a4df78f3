#include "import/checkpoint/streamed_modules.h"

#include <algorithm>
#include <bit>

#include "base/elements.h"
#include "base/error.h"
#include "base/half.h"
#include "base/shape.h"
#include "quant/input_transform.h"

namespace nybble::families {
namespace {

using Part = std::shared_ptr<SourceTensor>;

// NVFP4 has groups of 16, and E4M3 for their scales. Any other scale of one byte is a power of two.
constexpr int64_t kNvfp4Group = 16;

constexpr WeightCode kFloat4 = {.bits = 4, .table = kDoubledFloat4};
constexpr WeightCode kFloat8 = {.bits = 8, .is_float8 = true};

int64_t bits_of(const SourceTensor& tensor) {
  return element_count(tensor.shape) * static_cast<int64_t>(8 * size_of(tensor.dtype));
}

// A matrix, or one for each expert. The tensors of levels are [matrices, blocks of rows, groups].
struct Streams {
  Shape shape;
  WeightCode code;
  int64_t group = 0;
  int64_t block_rows = 1;
  Part codes;
  Part scales;
  Part offsets = {};  // With them, the codes count from 0.
  Part zeros = {};    // Packed as the codes are, but down their columns.
  Part factors = {};  // One for each matrix.
  bool factors_divide = false;

  int64_t channels() const { return shape.back(); }
  int64_t matrix_rows() const { return shape[shape.size() - 2]; }
  int64_t matrices() const { return shape.size() == 3 ? shape[0] : 1; }
  int64_t groups() const { return divide_up(channels(), group); }
  int64_t blocks() const { return divide_up(matrix_rows(), block_rows); }

  DType level_type() const {
    if (scales->dtype != DType::uint8) return scales->dtype;
    return group == kNvfp4Group ? DType::float16 : DType::bfloat16;
  }

  WeightFormat format(int64_t rows) const {
    return {{.rows = rows, .channels = channels()},
            code,
            {level_type(), group >= channels() ? kWholeRow : group, !offsets && !zeros}};
  }
};

template <class Level>
Tensor each_level(const Streams& streams, const RowRange& rows, DType dtype, const Level& level) {
  Tensor levels = Tensor::zeros(dtype, {rows.count, streams.groups()});
  for (int64_t index = 0; index < rows.count; ++index) {
    const int64_t row = rows.first + index * rows.step;
    for (int64_t group = 0; group < streams.groups(); ++group)
      store_double(dtype, levels.mutable_data(), index * streams.groups() + group, level(row, group));
  }
  return levels;
}

Tensor read_levels(const Streams& streams, const RowRange& rows, const Tensor& stored) {
  return each_level(streams, rows, streams.level_type(), [&](int64_t row, int64_t group) -> double {
    const int64_t block =
        row / streams.matrix_rows() * streams.blocks() + row % streams.matrix_rows() / streams.block_rows;
    const int64_t index = block * streams.groups() + group;
    if (stored.dtype() != DType::uint8) return load_double(stored.dtype(), stored.data(), index);
    const auto code = std::to_integer<uint8_t>(stored.data()[index]);
    return streams.group == kNvfp4Group ? float8_value(code) : bfloat_to_float(power_of_two_as_bfloat(code));
  });
}

Tensor read_zeros(const Streams& streams, const RowRange& rows) {
  if (!streams.zeros) return Tensor::zeros(DType::uint8, {rows.count, streams.groups()});
  const Tensor words = streams.zeros->elements();
  const int bits = streams.code.bits;
  return each_level(streams, rows, DType::uint8, [&](int64_t row, int64_t group) {
    const int64_t word = load_integer(words.dtype(), words.data(), row * bits / 32 * streams.groups() + group);
    return static_cast<double>(word >> (row * bits % 32) & ((1 << bits) - 1));
  });
}

Weights read_rows(const Streams& streams, const RowRange& rows) {
  const int64_t row_bytes = streams.channels() * streams.code.bits / 8;
  Weights weights = {.format = streams.format(rows.count),
                     .data = byte_view(streams.codes->elements(), rows.first * row_bytes,
                                       ((rows.count - 1) * rows.step + 1) * row_bytes),
                     .row_stride = 8 * row_bytes * rows.step,
                     .scales = read_levels(streams, rows, streams.scales->elements())};
  if (streams.codes->dtype == DType::int8) {
    weights.data = weights.data.to(DType::uint8);
    for (uint8_t& code : weights.data.mutable_values<uint8_t>()) code ^= middle_code(8);
  }
  if (!weights.format.scale.symmetric) weights.zeros = read_zeros(streams, rows);
  if (streams.offsets) weights.offsets = read_levels(streams, rows, streams.offsets->elements());
  if (streams.factors) {
    const std::vector<float> factors = to_vector<float>(streams.factors->elements());
    for (int64_t index = 0; index < rows.count; ++index) {
      const float factor = factors[(rows.first + index * rows.step) / streams.matrix_rows()];
      weights.row_factors.push_back(streams.factors_divide ? 1 / factor : factor);
    }
  }
  if (streams.code == kFloat4) weights.multiply_by(0.5f);
  return weights;
}

// Tools round the count of blocks up, so the size cannot be had by dividing. It is a power of two.
int64_t block_size(int64_t length, int64_t blocks) {
  return blocks == 1 ? length : static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(divide_up(length, blocks))));
}

class StreamReader {
 public:
  // The module's tensors are `stem` with their suffixes.
  StreamReader(TensorCatalog& tensors, std::string stem) : tensors_(tensors), stem_(std::move(stem)) {}

  CodedModule read_mlx(const Json& settings) {
    const std::optional<Json> own = settings.find(stem_);
    Streams streams = {.codes = part(".weight"), .scales = part(".scales")};
    streams.group = (own && own->is_object() && own->has("group_size") ? *own : settings).get<int64_t>("group_size");
    const Shape& words = streams.codes->shape;
    require(size_of(streams.codes->dtype) == 4 && !is_float(streams.codes->dtype) && !words.empty() &&
            words.size() == streams.scales->shape.size() && streams.group > 0 && streams.group <= words.back() * 32 &&
            streams.scales->shape.back() <= INT32_MAX);
    streams.shape = words;
    streams.shape.back() = element_count(Shape{streams.scales->shape.back(), streams.group});
    const int64_t bits = words.back() * 32 / streams.channels();
    require(std::ranges::count(kCodeWidths, bits) == 1);
    if (streams.scales->dtype == DType::uint8) {
      require(bits == 4 || bits == 8);
      streams.code = bits == 4 ? kFloat4 : kFloat8;
    } else {
      streams.code = {static_cast<int>(bits)};
      streams.offsets = part(".biases");
      require(streams.offsets->shape == streams.scales->shape && streams.offsets->dtype == streams.scales->dtype);
    }
    return finish(streams, stem_);
  }

  // gpt-oss's, whose codes are [experts, rows, groups, 16].
  CodedModule read_mxfp4_blocks() {
    Streams streams = {.code = kFloat4, .group = 32, .codes = part("_blocks"), .scales = part("_scales")};
    const Shape& blocks = streams.codes->shape;
    require(blocks.size() == 4 && streams.scales->dtype == DType::uint8);
    streams.shape = {blocks[0], blocks[1], blocks[2] * streams.group};
    return finish(streams, stem_);
  }

  // The stem is the name of the float tensor that the module would otherwise have.
  CodedModule read_scaled(const char* scales) {
    const bool is_packed = has("_packed");
    Streams streams = {.codes = part(is_packed ? "_packed" : ""), .scales = part(scales)};
    streams.shape = streams.codes->shape;
    require(streams.shape.size() == 2 || streams.shape.size() == 3);
    streams.factors_divide = has("_global_scale");
    if (streams.factors_divide || has("_scale_2"))
      streams.factors = part(streams.factors_divide ? "_global_scale" : "_scale_2");
    if (streams.codes->dtype == DType::int32) {
      read_packed_integers(streams);
    } else if (streams.codes->dtype == DType::int8) {
      streams.code = {8};
    } else {
      require(streams.codes->dtype == DType::uint8);
      streams.code = is_packed || streams.factors ? kFloat4 : kFloat8;
      streams.shape.back() *= 8 / streams.code.bits;
    }

    const Shape& levels = streams.scales->shape;
    const int64_t groups = levels.size() == streams.shape.size() ? levels.back() : 1;
    const int64_t blocks = element_count(levels) / groups / streams.matrices();
    require(blocks > 0);
    streams.group = block_size(streams.channels(), groups);
    streams.block_rows = block_size(streams.matrix_rows(), blocks);
    if (has("_g_idx") && !order_by_group(part("_g_idx")->read(), streams.channels(), streams.group).empty()) {
      fail("the module '{}' has reordered groups, which is not supported. Use one with another actorder than 'group'.",
           stem_);
    }
    return finish(streams, stem_.ends_with(".weight") ? stem_.substr(0, stem_.rfind('.')) : stem_);
  }

 private:
  void require(bool holds) const {
    if (!holds) refuse_packing(stem_);
  }

  bool has(const char* suffix) const { return tensors_.find(stem_ + suffix) != nullptr; }

  Part part(const char* suffix) {
    Part tensor = tensors_.find(stem_ + suffix);
    if (!tensor) {
      fail("it has no tensor '{}{}', which its quantization_config calls for. Use the unquantised model with --bits.",
           stem_, suffix);
    }
    require(element_count(tensor->shape) > 0);
    module_.tensor_names.push_back(stem_ + suffix);
    return inputs_.emplace_back(std::move(tensor));
  }

  void read_packed_integers(Streams& streams) {
    const Shape words = std::exchange(streams.shape, to_vector<int64_t>(part("_shape")->read()));
    require(words.size() == 2 && streams.shape.size() == 2 && streams.channels() > 0);
    const int64_t bits = words[1] * 32 / streams.channels();
    require(bits == 2 || bits == 4 || bits == 8);
    streams.code = {static_cast<int>(bits)};
    if (!has("_zero_point")) return;
    streams.zeros = part("_zero_point");
    require(streams.zeros->dtype == DType::int32 && !streams.scales->shape.empty() &&
            streams.zeros->shape == Shape{divide_up(words[0] * bits, 32), streams.scales->shape.back()});
  }

  CodedModule finish(const Streams& streams, const std::string& module) {
    require((streams.shape.size() == 2 || streams.shape.size() == 3) &&
            streams.channels() * streams.code.bits % 8 == 0);
    const int64_t rows = streams.matrices() * streams.matrix_rows();
    const DType scale_type = streams.scales->dtype;
    require(bits_of(*streams.codes) == element_count(streams.shape) * streams.code.bits &&
            element_count(streams.scales->shape) == streams.matrices() * streams.blocks() * streams.groups() &&
            (scale_type == DType::uint8 || scale_type == DType::float32 || is_half_width_float(scale_type)) &&
            streams.group >= std::min(kSmallestGroup, streams.channels()) &&
            (!streams.factors || element_count(streams.factors->shape) == streams.matrices()));
    CodedRows coded = {streams.format(rows), [streams](const RowRange& range) { return read_rows(streams, range); }};
    module_.tensor_names.push_back("|Dequantized|" + module);
    module_.matrix = tensors_.add_coded(module_.tensor_names.back(), streams.shape, std::move(coded), inputs_);
    return module_;
  }

  TensorCatalog& tensors_;
  std::string stem_;
  CodedModule module_;
  std::vector<Part> inputs_;
};

std::vector<std::string> stems_with(const TensorCatalog& tensors, std::string_view suffix) {
  std::vector<std::string> stems;
  for (const auto& [name, tensor] : tensors.entries()) {
    if (name.ends_with(suffix)) stems.push_back(name.substr(0, name.size() - suffix.size()));
  }
  return stems;
}

// See block_size.
void require_powers_of_two(const Json& settings) {
  const auto check = [](const Json& owner, std::string_view key) {
    const std::optional<Json> stated = owner.find(key);
    for (const Json& size : !stated              ? std::vector<Json>()
                            : stated->is_array() ? stated->items()
                                                 : std::vector{*stated}) {
      if (size.as<int64_t>() > 0 && !std::has_single_bit(static_cast<uint64_t>(size.as<int64_t>())))
        size.refuse("a power of two");
    }
  };
  check(settings, "weight_block_size");
  const std::optional<Json> groups = settings.find("config_groups");
  if (!groups) return;
  for (const auto& [name, group] : groups->members()) {
    if (const std::optional<Json> weights = group.find("weights")) {
      check(*weights, "group_size");
      check(*weights, "block_structure");
    }
  }
}

}  // namespace

void refuse_packing(const std::string& module) {
  fail(
      "the tensors of '{}' do not suit each other or its quantization_config, so this packing is not supported. Use "
      "the unquantised model with --bits.",
      module);
}

CodedModules find_mlx_modules(const Json& settings, TensorCatalog& tensors) {
  CodedModules modules;
  for (const std::string& stem : stems_with(tensors, ".scales"))
    modules[stem + ".weight"] = StreamReader(tensors, stem).read_mlx(settings);
  return modules;
}

CodedModules find_scaled_modules(const Json& settings, TensorCatalog& tensors) {
  require_powers_of_two(settings);
  CodedModules modules;
  for (const std::string& stem : stems_with(tensors, "_blocks"))
    modules[stem] = StreamReader(tensors, stem).read_mxfp4_blocks();
  for (const char* scales : {"_scale", "_scale_inv"}) {
    for (const std::string& stem : stems_with(tensors, scales)) {
      if (tensors.find(stem) || tensors.find(stem + "_packed"))
        modules[stem] = StreamReader(tensors, stem).read_scaled(scales);
    }
  }
  return modules;
}

}  // namespace nybble::families
