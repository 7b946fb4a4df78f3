#include "import/onnx/quantization.h"

#include <cmath>

#include "base/elements.h"
#include "import/onnx/coded_constants.h"
#include "import/onnx/idioms.h"
#include "import/onnx/known_codes.h"

namespace nybble::onnx {
namespace {

bool is_byte(DType dtype) { return dtype == DType::int8 || dtype == DType::uint8; }
bool is_single(Builder& builder, ValueId level) { return level == kAbsent || product(builder.shape(level)) == 1; }
bool is_per_tensor(Builder& builder, const Levels& levels) {
  return is_single(builder, levels.scale) && is_single(builder, levels.zero_point);
}

// With as many axes as the tensor.
Term aligned_level(const Term& level, const Dims& shape, const Levels& levels) {
  const auto rank = std::ssize(shape);
  Dims own(rank, 1);
  if (product(level.shape()) == 1) return level.reshape(own);
  const int64_t axis = resolve_axis(levels.axis, rank);
  if (level.rank() == 1) own[axis] = level.length(0);
  if (level.rank() == rank) own = level.shape();
  for (int64_t i = 0; i < rank; ++i) {
    const Dim count = i == axis && levels.block > 0 ? ceil_div(shape[i], levels.block) : shape[i];
    level.builder().assume().require(max(is_equal(own[i], 1), is_equal(own[i], count)),
                                     "the scales or zero points {} do not suit {}.", {level.shape(), shape});
  }
  return level.reshape(own);
}

// As float32 that broadcasts to the tensor.
Term spread_level(Builder& builder, ValueId stored, const Dims& shape, const Levels& levels) {
  const Term level = Term(builder, stored).cast(DType::float32);
  if (is_single(builder, stored)) return level.reshape({});
  const Term aligned = aligned_level(level, shape, levels);
  const int64_t axis = resolve_axis(levels.axis, std::ssize(shape));
  if (levels.block == 0 || aligned.length(axis) == 1) return aligned;
  const Term place = positions(builder, shape[axis]);
  return aligned.gather(axis, place / place.size(levels.block));
}

std::optional<ValueId> dequantized_constant(const Call& call, const Term& codes, const Levels& levels) {
  Builder& builder = call.builder();
  const auto level = [&](ValueId given, double usual, DType dtype) {
    return aligned_level({builder, given != kAbsent ? given : builder.scalar(usual, dtype)}, codes.shape(), levels);
  };
  const Term scale = level(levels.scale, 1, DType::float32);
  const Term zero = level(levels.zero_point, 0, codes.dtype());
  if (!builder.is_foldable(scale.id()) || !builder.is_foldable(zero.id())) return std::nullopt;
  const Dims counts = builder.assume().broadcast_shapes(scale.shape(), zero.shape());
  Shape block = constant_values(codes.shape()).value();
  for (int64_t axis = 0; axis < codes.rank(); ++axis) {
    if (counts[axis] != 1)
      block[axis] = levels.block > 0 && axis == resolve_axis(levels.axis, codes.rank()) ? levels.block : 1;
  }
  return coded_constant(call, codes.id(), scale.expand(counts).id(), zero.expand(counts).id(), block);
}

// Kernels count a grid's values from 0, whatever the type.
double first_code(DType dtype) { return dtype == DType::int8 ? INT8_MIN : 0; }

// Nothing unless the levels are one constant pair.
std::optional<Elementwise> snap_for(Builder& builder, const Levels& levels, DType dtype) {
  const std::optional<double> unit = levels.scale != kAbsent ? constant_scalar(builder, levels.scale) : 1.0;
  const std::optional<double> zero = levels.zero_point != kAbsent ? constant_scalar(builder, levels.zero_point) : 0.0;
  if (!is_byte(dtype) || !unit || !zero || !(*unit > 0) || !std::isnormal(static_cast<float>(*unit)))
    return std::nullopt;
  return Elementwise{Function::snap, static_cast<float>(*unit), static_cast<float>(*zero - first_code(dtype))};
}

ValueId quantized_to(const Call& call, const Term& x, const Levels& levels, DType dtype, int bits) {
  Builder& builder = call.builder();
  if (is_float(dtype) || size_of(dtype) > sizeof(int32_t)) fail("it cannot give {}.", name_of(dtype));
  const bool is_signed = dtype == DType::int8 || dtype == DType::int16 || dtype == DType::int32;
  const double lowest = is_signed ? -std::exp2(bits - 1) : 0;
  const Term real = x.cast(DType::float32);
  Term steps = (real / spread_level(builder, levels.scale, x.shape(), levels)).apply(Function::round);
  if (levels.zero_point != kAbsent) steps = steps + spread_level(builder, levels.zero_point, x.shape(), levels);
  const Elementwise saturate = {Function::clamp, static_cast<float>(lowest),
                                static_cast<float>(lowest + std::exp2(bits) - 1)};
  const ValueId codes = steps.apply(saturate).cast(dtype).id();
  if (const auto snap = snap_for(builder, levels, dtype); snap && bits == 8)
    call.known_codes().note(codes, OnGrid{real.apply(*snap).id(), {levels.scale, levels.zero_point}});
  return codes;
}

Levels listed_levels(const Call& call) {
  const int64_t block = call.integer("block_size", 0);
  if (block < 0 || block > kLongestAxis) fail("its block_size is {}.", block);
  return {call.input_as_stored(1), call.stored_or_absent(2), call.integer("axis", 1), block};
}

Values import_quantize(const Call& call) {
  const Levels levels = listed_levels(call);
  const int64_t code = call.integer("output_dtype", 0);
  if (const std::optional<Packing> packing = find_packing(code))
    return {quantized_to(call, call.term(0), levels, packing->is_signed ? DType::int8 : DType::uint8, packing->bits)};
  return {quantized(call, call.term(0), levels, code != 0 ? dtype_from_code(code) : DType::uint8)};
}

Values import_dequantize(const Call& call) { return {dequantized(call, call.input(0), listed_levels(call)).id()}; }

Values import_dynamic_quantize(const Call& call) {
  Builder& builder = call.builder();
  const LayerInput x = on_own_grid(call.term(0));
  const Term steps = (call.term(0) / Term(builder, x.unit)).apply(Function::round);  // The cast saturates.
  const Values outputs = {(steps + Term(builder, x.zero)).cast(DType::uint8).id(), x.unit,
                          builder.cast(x.zero, DType::uint8)};
  call.known_codes().note(outputs[0], OnGrid{x.values.id(), {outputs[1], outputs[2]}});
  return outputs;
}

}  // namespace

Levels levels_at(const Call& call, size_t scale, size_t zero_point, int64_t axis) {
  return {call.input_as_stored(scale), call.stored_or_absent(zero_point), axis};
}

Term dequantized(const Call& call, ValueId codes, const Levels& levels) {
  Builder& builder = call.builder();
  const Term integers(builder, codes);
  if (is_float(integers.dtype()) || (levels.scale != kAbsent && !is_float(builder.dtype(levels.scale))))
    fail("it needs integer codes and float scales.");
  if (builder.is_foldable(codes) && integers.rank() >= 2 && product(integers.shape()) != 0) {
    if (const std::optional<ValueId> constant = dequantized_constant(call, integers, levels))
      return {builder, *constant};
  }
  if (const std::optional<OnGrid> known = call.known_codes().meaning_of(builder, codes);
      known && levels.scale != kAbsent && is_same_level(builder, known->grid.scale, levels.scale) &&
      is_same_level(builder, known->grid.zero_point, levels.zero_point)) {
    return {builder, known->values};
  }
  Term values = integers.cast(DType::float32);
  if (levels.zero_point != kAbsent)
    values = values - spread_level(builder, levels.zero_point, integers.shape(), levels);
  if (levels.scale != kAbsent) values = values * spread_level(builder, levels.scale, integers.shape(), levels);
  return values;
}

ValueId quantized(const Call& call, const Term& x, const Levels& levels, DType dtype) {
  if (levels.zero_point != kAbsent) dtype = call.builder().dtype(levels.zero_point);
  const int bits = is_byte(dtype) && levels.zero_point != kAbsent ? stored_bits(call.builder(), levels.zero_point)
                                                                  : 8 * static_cast<int>(size_of(dtype));
  return quantized_to(call, x, levels, dtype, bits);
}

Values LayerInput::with_weights(ValueId weights) const {
  Values inputs = {values.id(), weights};
  if (unit == kAbsent) return inputs;
  inputs.resize(Conv::kInputCount, kAbsent);
  inputs[Conv::kUnit] = unit;
  inputs[Conv::kZero] = zero;
  return inputs;
}

LayerInput on_own_grid(const Term& x) {
  if (x.dtype() != DType::float32) fail("its input is {}, not float32.", name_of(x.dtype()));
  const auto extreme = [&](Reduce::Kind kind) { return x.rank() == 0 ? x : x.reduce(kind, 0, x.rank()).reshape({}); };
  const Term low = min(extreme(Reduce::Kind::min), 0.0);
  const Term range = max(extreme(Reduce::Kind::max), 0.0) - low;
  const Term unit = where(equal(range, 0.0), 1.0, range / kLargestByte);
  const Term lowest_step = (low / unit).apply(Function::round).apply(Elementwise{Function::clamp, -kLargestByte, 0});
  // settle_grids knows this form.
  const Term values = clamped((x / unit).apply(Function::round), lowest_step, lowest_step + kLargestByte) * unit;
  return {values, unit.id(), (0.0 - lowest_step).id()};
}

LayerInput on_given_grid(const Call& call, ValueId codes, const Levels& levels) {
  Builder& builder = call.builder();
  Levels used = levels;
  if (const std::optional<OnGrid> known = call.known_codes().meaning_of(builder, codes);
      known && used.scale == kAbsent && is_same_level(builder, known->grid.zero_point, levels.zero_point)) {
    used.scale = known->grid.scale;
  }
  const Term values = dequantized(call, codes, used);
  if (!is_byte(builder.dtype(codes)) || !is_per_tensor(builder, used)) return {values};
  const auto scalar = [&](ValueId level, double usual) {
    return level != kAbsent ? spread_level(builder, level, {}, used) : values.filled(usual, {});
  };
  return {values, scalar(used.scale, 1).id(), (scalar(used.zero_point, 0) - first_code(builder.dtype(codes))).id()};
}

Term layer_product(const Call& call, const LayerInput& x, const Term& weights) {
  Builder& builder = call.builder();
  if (weights.rank() != 2 || !builder.is_foldable(weights.id()))
    return {builder, call.as("MatMul", {x.values.id(), weights.id()})[0]};
  return {builder, builder.add(Conv{}, x.with_weights(weights.transpose({1, 0}).id()))};
}

Operators quantization_operators() {
  return {
      {"DequantizeLinear", import_dequantize},
      {"DynamicQuantizeLinear", import_dynamic_quantize},
      {"QuantizeLinear", import_quantize},
      {"com.microsoft::DequantizeLinear", import_dequantize},
      {"com.microsoft::QuantizeLinear", import_quantize},
  };
}

}  // namespace nybble::onnx
