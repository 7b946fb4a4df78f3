#include "ir/infer.h"

#include <algorithm>

#include "base/elements.h"
#include "base/error.h"
#include "base/shape.h"

namespace nybble {
namespace {

Dim at_least(const Dim& a, const Dim& b) { return Dim(1) - is_less(a, b); }

class Inference {
 public:
  Inference(std::span<const Type* const> inputs, Assumptions& assumptions) : inputs_(inputs), assume_(assumptions) {}

  std::vector<Type> operator()(const Elementwise& op) {
    NYBBLE_ASSERT(std::ssize(inputs_) == operand_count(op.function));
    const size_t first_value = op.function == Function::select ? 1 : 0;
    if (first_value == 1 && x().dtype != DType::boolean) fail("the condition is {}, not bool.", name_of(x().dtype));
    const DType dtype = common_dtype(inputs_.subspan(first_value));
    if (is_bitwise(op.function) && is_float(dtype)) fail("its inputs are {}, not integers.", name_of(dtype));
    Dims shape;
    for (const Type* input : inputs_) shape = assume_.broadcast_shapes(shape, input->shape);
    return {{is_comparison(op.function) ? DType::boolean : dtype, shape}};
  }

  std::vector<Type> operator()(const Cast& op) { return {{op.to, x().shape}}; }

  std::vector<Type> operator()(const Formula& op) {
    std::vector<Type> types;
    types.reserve(inputs_.size() + op.parts.size());
    for (const Type* input : inputs_) types.push_back(*input);
    for (const Formula::Part& part : op.parts) {
      std::vector<const Type*> operands;
      operands.reserve(part.operands.size());
      for (const int64_t operand : part.operands) operands.push_back(&types[operand]);
      types.push_back(std::visit(Inference(operands, assume_), part.op)[0]);
    }
    for (size_t index = 0; index < op.parts.size(); ++index) {
      const Dims& shape = types[inputs_.size() + index].shape;
      if (!std::holds_alternative<Slice>(op.parts[index].op))
        require_same(shape, types.back().shape, "{} and {} differ.", {shape, types.back().shape});
    }
    return {types.back()};
  }

  std::vector<Type> operator()(const Reinterpret& op) {
    if (size_of(op.to) != size_of(x().dtype)) fail("{} and {} differ in size.", name_of(x().dtype), name_of(op.to));
    return {{op.to, x().shape}};
  }

  std::vector<Type> operator()(const Recode& op) {
    require_dtype(&x(), dtype_on(op.a));
    if (const Type* b = input(1)) {
      require_dtype(b, dtype_on(op.b));
      require_same(x().shape, b->shape, "{} and {} differ.", {x().shape, b->shape});
    }
    return {{dtype_on(op.y), x().shape}};
  }

  std::vector<Type> operator()(const Translate& /*op*/) {
    for (const Type* codes : inputs_) require_dtype(codes, DType::uint8);
    require_vector(input(1), kByteCodes);
    return {x()};
  }

  std::vector<Type> operator()(const Reshape& op) {
    require_lengths(op.shape);
    assume_.require(is_equal(product(op.shape), product(x().shape)), "{} cannot be reshaped to {}.",
                    {x().shape, op.shape});
    return like_x(op.shape);
  }

  std::vector<Type> operator()(const Transpose& op) {
    Shape sorted = op.order;
    std::ranges::sort(sorted);
    bool valid = std::ssize(sorted) == x().rank();
    for (int64_t axis = 0; valid && axis < x().rank(); ++axis) valid = sorted[axis] == axis;
    if (!valid) fail("{} is not an order of the axes of {}.", shape_text(op.order), dims_text(x().shape));
    Dims shape;
    for (const int64_t axis : op.order) shape.push_back(x().shape[axis]);
    return like_x(shape);
  }

  std::vector<Type> operator()(const Slice& op) {
    require_lengths(op.sizes);
    return like_x(op.sizes);
  }

  std::vector<Type> operator()(const Expand& op) {
    require_lengths(op.shape);
    return like_x(assume_.broadcast_shapes(op.shape, x().shape));
  }

  std::vector<Type> operator()(const Concat& op) {
    common_dtype(inputs_);
    Dims shape = x().shape;
    for (const Type* part : inputs_.subspan(1)) {
      Dims expected = x().shape;
      if (part->rank() == x().rank()) expected[op.axis] = part->shape[op.axis];
      require_same(part->shape, expected, "{} cannot be joined to {}.", {part->shape, x().shape});
      shape[op.axis] = shape[op.axis] + part->shape[op.axis];
    }
    return like_x(shape);
  }

  std::vector<Type> operator()(const Pad& op) {
    common_dtype(inputs_);
    if (const Type* fill = input(1); fill != nullptr && fill->rank() != 0) fail("the fill value must be a scalar.");
    Dims shape = x().shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const Dim added = op.before[axis] + op.after[axis];
      if (op.mode != Pad::Mode::constant) {
        assume_.require(max(is_equal(added, 0), at_least(shape[axis], 1)), "{} has no edge to pad from.", {x().shape});
      }
      shape[axis] = shape[axis] + added;
    }
    return like_x(shape);
  }

  std::vector<Type> operator()(const Gather& op) {
    const Type& indices = *input(1);
    require_indices(indices);
    Dims shape = x().shape;
    shape.insert(shape.erase(shape.begin() + op.axis), indices.shape.begin(), indices.shape.end());
    return like_x(shape);
  }

  std::vector<Type> operator()(const Blend& op) {
    const Type& indices = *input(Blend::kIndices);
    const Type& weights = *input(Blend::kWeights);
    require_dtype(&indices, DType::int32);
    if (!is_float(weights.dtype)) fail("its input is {}, not a float type.", name_of(weights.dtype));
    if (x().dtype != DType::uint8) require_dtype(&x(), weights.dtype);
    require_same(weights.shape, indices.shape, "{} and {} differ.", {weights.shape, indices.shape});
    Dims shape = x().shape;
    shape[op.axis] = indices.shape[1];
    return {{weights.dtype, shape}};
  }

  std::vector<Type> operator()(const Scatter& /*op*/) {
    const Type& indices = *input(1);
    const Type& updates = *input(2);
    require_dtype(&indices, DType::int64);
    require_dtype(&updates, x().dtype);
    require_same(updates.shape, {indices.shape[0], x().shape[1]}, "the updates {} do not suit {}.",
                 {updates.shape, x().shape});
    return {x()};
  }

  std::vector<Type> operator()(const Cumulate& /*op*/) { return {x()}; }

  std::vector<Type> operator()(const TopIndices& op) {
    assume_.require(at_least(op.count, 0) * at_least(x().shape[1], op.count), "it cannot take {} of {} elements.",
                    {{op.count}, {x().shape[1]}});
    return {{DType::int64, {x().shape[0], op.count}}};
  }

  std::vector<Type> operator()(const Suppress& op) {
    require_dtype(&x(), DType::float32);
    common_dtype(inputs_);
    require_lengths({op.count});
    const Dims& scores = input(Suppress::kScores)->shape;
    require_same(x().shape, {scores[0], scores[2], 4}, "the boxes {} do not suit the scores {}.", {x().shape, scores});
    return {{DType::int64, {scores[0], scores[1], op.count}}};
  }

  std::vector<Type> operator()(const Fourier& /*op*/) {
    require_float();
    NYBBLE_ASSERT(x().shape[2] == 2);
    return {x()};
  }

  std::vector<Type> operator()(const Random& op) {
    require_lengths({op.count});
    return {{DType::float32, {op.count}}};
  }

  std::vector<Type> operator()(const Iota& op) {
    require_lengths({op.count});
    return {{DType::int64, {op.count}}};
  }

  std::vector<Type> operator()(const Sizes& op) {
    NYBBLE_ASSERT(element_count(op.shape) == std::ssize(op.values));
    return {{op.dtype, to_dims(op.shape)}};
  }

  std::vector<Type> operator()(const Reduce& op) {
    Dims shape = x().shape;
    const std::span reduced = std::span(shape).subspan(op.first_axis, op.axis_count);
    if (op.gives_index()) assume_.require(at_least(product(reduced), 1), "{} has no element to point to.", {x().shape});
    std::ranges::fill(reduced, 1);
    return {{op.gives_index() ? DType::int64 : x().dtype, shape}};
  }

  std::vector<Type> operator()(const MatMul& /*op*/) {
    common_dtype(inputs_);
    const Dims& a = x().shape;
    const Dims& b = input(1)->shape;
    if (a.size() < 2 || b.size() < 2) fail("{} and {} are not both matrices.", dims_text(a), dims_text(b));
    assume_.require(is_equal(a.back(), b[b.size() - 2]), "{} cannot be multiplied by {}.", {a, b});
    Dims shape = assume_.broadcast_shapes(Dims(a.begin(), a.end() - 2), Dims(b.begin(), b.end() - 2));
    shape.push_back(a[a.size() - 2]);
    shape.push_back(b.back());
    return like_x(shape);
  }

  std::vector<Type> operator()(const Conv& op) {
    const DType dtype = conv_dtype(op.requantization);
    const Dims& weights = input(Conv::kWeights)->shape;
    const size_t rank = op.window.rank();
    if (weights.size() != rank + 2 || x().shape.empty() || (rank > 0 && x().shape.size() != rank + 2)) {
      fail("weights {} do not suit an input with {} axes.", dims_text(weights), x().rank());
    }
    if (op.groups < 1) fail("the group count is {}; it must be at least 1.", op.groups);
    require_same(Dims(weights.begin() + 2, weights.end()), to_dims(op.window.kernel),
                 "weights {} do not have the kernel {}.", {weights, to_dims(op.window.kernel)});
    assume_.require(is_equal(x().shape.back(), weights[1] * op.groups),
                    "the input has {} channels, but weights {} need {}.",
                    {{x().shape.back()}, weights, {weights[1] * op.groups}});
    assume_.require(is_equal(floor_div(weights[0], op.groups) * op.groups, weights[0]),
                    "weights {} do not divide into {} groups.", {weights, {op.groups}});
    Dims shape = slide(op.window, false);
    shape.back() = weights[0];
    require_vector(input(Conv::kBias), weights[0]);
    require_vector(input(Conv::kSlopes), weights[0]);
    for (const Type* scalar : {input(Conv::kUnit), input(Conv::kZero)})
      NYBBLE_ASSERT(scalar == nullptr || scalar->rank() == 0);
    for (const Type* like_y : {input(Conv::kResidual), input(Conv::kGate)})
      NYBBLE_ASSERT(like_y == nullptr || like_y->shape == shape);
    return {{dtype, shape}};
  }

  std::vector<Type> operator()(const Pool& op) {
    if (x().shape.size() != op.window.rank() + 2) {
      fail("the kernel {} does not suit an input with {} axes.", shape_text(op.window.kernel), x().rank());
    }
    return like_x(slide(op.window, op.round_up));
  }

  std::vector<Type> operator()(const Norm& /*op*/) {
    const Type statistic = norm_statistic();
    for (const Type* vector : {input(Norm::kScale), input(Norm::kBias)}) {
      require_dtype(vector, statistic.dtype);
      require_vector(vector, x().shape.back());
    }
    return {x(), statistic, statistic};
  }

  std::vector<Type> operator()(const NormGradient& /*op*/) {
    const Type statistic = norm_statistic();
    const Type& dy = x();
    const Type& normed = *input(NormGradient::kX);
    require_dtype(&normed, dy.dtype);
    require_same(dy.shape, normed.shape, "the gradient {} does not suit the input {}.", {dy.shape, normed.shape});
    require_dtype(input(NormGradient::kScale), statistic.dtype);
    require_vector(input(NormGradient::kScale), dy.shape.back());
    for (const Type* saved : {input(NormGradient::kMean), input(NormGradient::kInverseDeviation)}) {
      if (saved == nullptr) continue;
      require_dtype(saved, statistic.dtype);
      require_same(saved->shape, statistic.shape, "a statistic has the shape {} instead of {}.",
                   {saved->shape, statistic.shape});
    }
    const Type vector = {statistic.dtype, {normed.shape.back()}};
    return {normed, vector, vector};
  }

  std::vector<Type> operator()(const Softmax& /*op*/) {
    require_float();
    require_last_axis();
    return {x()};
  }

  std::vector<Type> operator()(const Lookup& /*op*/) {
    require_indices(x());
    const Type& table = *input(Lookup::kWeights);
    NYBBLE_ASSERT(table.rank() == 2 && table.dtype == DType::float32);
    Dims shape = x().shape;
    shape.push_back(table.shape[1]);
    return {{DType::float32, shape}};
  }

  std::vector<Type> operator()(const CachedAttention& op) {
    const Type shared = {DType::float32, {x().shape[0], op.shared_key_heads * op.heads.size}};
    if (op.shared_key_heads == 0) NYBBLE_ASSERT(*input(Attention::kKeys) == *input(Attention::kValues));
    check_heads(op.heads, op.shared_key_heads != 0 ? shared : *input(Attention::kKeys), 2);
    check_places(CachedAttention::kPositions);
    const int64_t heads = x().shape.back().value() / op.heads.size;
    require_vector(input(CachedAttention::kSinks), heads);
    const Type* const ends = input(CachedAttention::kEnds);
    NYBBLE_ASSERT(ends == nullptr || *ends == *input(CachedAttention::kPositions));
    if (const Type* biases = input(CachedAttention::kBiases))
      NYBBLE_ASSERT(ends == nullptr && biases->dtype == DType::float32 && biases->rank() == 2 &&
                    biases->shape[0] == heads);
    return {x()};
  }

  std::vector<Type> operator()(const CachedConv& /*op*/) {
    const Type& filters = *input(CachedConv::kFilters);
    NYBBLE_ASSERT(x().dtype == DType::float32 && filters.dtype == DType::float32 && filters.shape[1] == x().shape[1]);
    if (const int64_t taps = filters.shape[0].value(); taps < 2 || taps > CachedConv::kMostTaps)
      fail("its short convolution has {} taps, but may have 2 to {}.", taps, CachedConv::kMostTaps);
    require_vector(input(CachedConv::kBias), x().shape[1]);
    check_places(CachedConv::kPositions);
    return {x()};
  }

  std::vector<Type> operator()(const Recurrence& /*op*/) {
    const Type& values = *input(Recurrence::kValues);
    const Type each_head = {DType::float32, {x().shape[0], values.shape[1]}};
    NYBBLE_ASSERT(x().dtype == DType::float32 && x() == *input(Recurrence::kKeys));
    NYBBLE_ASSERT(values.dtype == DType::float32 && values.shape[0] == x().shape[0]);
    NYBBLE_ASSERT(*input(Recurrence::kDecays) == each_head && *input(Recurrence::kStrengths) == each_head);
    if (values.shape[1].value() % x().shape[1].value() != 0 || x().shape[2].value() > Recurrence::kLargestKey) {
      fail("values {} must share keys {} evenly, and a key may have up to {} elements.", dims_text(values.shape),
           dims_text(x().shape), Recurrence::kLargestKey);
    }
    check_places(Recurrence::kPositions);
    return {values};
  }

  std::vector<Type> operator()(const Route& op) {
    NYBBLE_ASSERT(x().dtype == DType::float32 && x() == *input(Route::kScores));
    if (op.chosen < 1 || op.chosen > x().shape[1].value())
      fail("it chooses {} of {} experts. Correct the numbers.", op.chosen, x().shape[1].value());
    return {{DType::int32, {x().shape[0], op.chosen}}, {DType::float32, {x().shape[0], op.chosen}}};
  }

  std::vector<Type> operator()(const Experts& op) {
    const Dims& weights = input(Experts::kWeights)->shape;
    const Type& choices = *input(Experts::kChoices);
    NYBBLE_ASSERT(x().dtype == DType::float32 && choices.dtype == DType::int32 && choices.shape[0] == x().shape[0]);
    NYBBLE_ASSERT(x().shape[1] == 1 || x().shape[1] == choices.shape[1]);
    NYBBLE_ASSERT(weights[1] == x().shape[2] && weights[0].value() % op.experts == 0);
    require_vector(input(Experts::kBias), weights[0]);
    return {{DType::float32, {choices.shape[0], choices.shape[1], weights[0].value() / op.experts}}};
  }

  std::vector<Type> operator()(const Attention& op) {
    const Type& keys = *input(Attention::kKeys);
    NYBBLE_ASSERT(keys == *input(Attention::kValues));
    check_heads(op.heads, keys, 3);
    if (const Type* mask = input(Attention::kKeyMask)) {
      NYBBLE_ASSERT(mask->dtype == DType::boolean);
      const Dims each_key = {keys.shape[0], keys.shape[1]};
      require_same(mask->shape, each_key, "the mask {} does not suit the input {}.", {mask->shape, each_key});
    } else if (const Type* bias = input(Attention::kBias)) {
      const Dims scores = {x().shape[0], x().shape.back().value() / op.heads.size, x().shape[1], keys.shape[1]};
      NYBBLE_ASSERT(bias->dtype == DType::float32 && bias->rank() == 4 && bias->shape[3] == scores[3]);
      require_same(assume_.broadcast_shapes(bias->shape, scores), scores, "the mask {} does not suit the scores {}.",
                   {bias->shape, scores});
    }
    return {x()};
  }

  std::vector<Type> operator()(const ReadSizes& op) {
    NYBBLE_ASSERT(x().dtype == DType::int64 && product(x().shape) == std::ssize(op.symbols));
    return {};
  }

  std::vector<Type> operator()(const ConvChain& /*op*/) { assertion_failed("it is no node", __FILE_NAME__, __LINE__); }

  // These two take their types from their branches.
  std::vector<Type> operator()(const Loop& /*op*/) { assertion_failed("a Loop has a branch", __FILE_NAME__, __LINE__); }
  std::vector<Type> operator()(const If& /*op*/) { assertion_failed("an If has branches", __FILE_NAME__, __LINE__); }

 private:
  const Type* input(size_t index) const { return index < inputs_.size() ? inputs_[index] : nullptr; }
  const Type& x() const { return *inputs_[0]; }
  // The rows' positions, and after them their sequences.
  void check_places(size_t positions) const {
    const Type numbers = {DType::int32, {x().shape[0]}};
    NYBBLE_ASSERT(*input(positions) == numbers && *input(positions + 1) == numbers);
  }

  void check_heads(const AttentionHeads& heads, const Type& keys, int64_t rank) const {
    NYBBLE_ASSERT(x().dtype == DType::float32 && x().rank() == rank);
    const Dims rows(x().shape.begin(), x().shape.end() - 1);
    const auto is_per_row = [&](const Type& type) {
      return type.dtype == DType::float32 && Dims(type.shape.begin(), type.shape.end() - 1) == rows;
    };
    NYBBLE_ASSERT(keys.dtype == DType::float32 && keys.rank() == rank && keys.shape[0] == rows[0]);
    const int64_t key_width = keys.shape.back().value();
    if (heads.size < 1 || key_width < 1 || key_width % heads.size != 0 || x().shape.back().value() % key_width != 0) {
      fail("queries {} and keys {} do not divide into heads of {} that share keys evenly.", dims_text(x().shape),
           dims_text(keys.shape), heads.size);
    }
    if (const Type* cosines = input(Attention::kCosines)) {
      NYBBLE_ASSERT(is_per_row(keys) && is_per_row(*cosines) && *cosines == *input(Attention::kSines));
      if (2 * cosines->shape.back().value() > heads.size)
        fail("RoPE turns {} pairs, but a head has {} elements.", cosines->shape.back().value(), heads.size);
    }
  }

  std::vector<Type> like_x(Dims shape) const { return {{x().dtype, std::move(shape)}}; }

  static DType common_dtype(std::span<const Type* const> types) {
    for (const Type* type : types) {
      if (type != nullptr && type->dtype != types[0]->dtype) {
        fail("its inputs mix {} and {}.", name_of(types[0]->dtype), name_of(type->dtype));
      }
    }
    return types[0]->dtype;
  }

  static DType dtype_on(ByteGrid grid) { return grid.unit != 0 ? DType::uint8 : DType::float32; }

  // Only a layer whose x is on a grid may have codes or round its results.
  DType conv_dtype(const Requantization& grids) const {
    if (grids.output.unit == 0 && (grids.sum.unit != 0 || grids.residual.unit != 0 || grids.gives_codes))
      fail("it rounds its results to no grid.");
    if (input(Conv::kUnit) == nullptr || (x().dtype != DType::uint8 && grids.output.unit == 0)) {
      if (grids.output.unit != 0) fail("its input is on no grid.");
      require_float();
      return common_dtype(inputs_);
    }
    for (size_t index = x().dtype == DType::uint8 ? Conv::kWeights : Conv::kX; index < inputs_.size(); ++index)
      require_dtype(input(index), index == Conv::kResidual ? dtype_on(grids.residual) : DType::float32);
    return grids.gives_codes ? DType::uint8 : DType::float32;
  }

  void require_float() const {
    if (!is_float(x().dtype)) fail("its input is {}, not a float type.", name_of(x().dtype));
  }

  static void require_dtype(const Type* type, DType dtype) {
    if (type != nullptr && type->dtype != dtype)
      fail("its inputs mix {} and {}.", name_of(dtype), name_of(type->dtype));
  }

  // One number for each row of x.
  Type norm_statistic() const {
    require_float();
    require_last_axis();
    Type statistic = {is_half_width_float(x().dtype) ? DType::float32 : x().dtype, x().shape};
    statistic.shape.back() = 1;
    return statistic;
  }

  static void require_indices(const Type& indices) {
    if (indices.dtype != DType::int64 && indices.dtype != DType::int32) {
      fail("the indices are {}, not int32 or int64.", name_of(indices.dtype));
    }
  }

  void require_last_axis() const {
    if (x().shape.empty()) fail("its input is a scalar, which has no axis to work along.");
  }

  void require_lengths(const Dims& shape) {
    for (const Dim& size : shape) assume_.require(at_least(size, 0), "the shape {} has a negative size.", {shape});
  }

  void require_same(const Dims& a, const Dims& b, const char* message, const std::vector<Dims>& shown) {
    assume_.require(static_cast<int64_t>(a.size() == b.size()), message, shown);
    for (size_t axis = 0; axis < a.size(); ++axis) assume_.require(is_equal(a[axis], b[axis]), message, shown);
  }

  void require_vector(const Type* vector, const Dim& length) {
    if (vector == nullptr) return;
    require_same(vector->shape, {length}, "a per-channel input has the shape {} instead of {}.",
                 {vector->shape, {length}});
  }

  static void check_window(const Window& window) {
    const size_t rank = window.rank();
    if (rank > kMostSpatialAxes) fail("it has {} spatial axes; at most {} are supported.", rank, kMostSpatialAxes);
    for (const Shape* field : {&window.kernel, &window.strides, &window.dilations}) {
      const auto in_range = [](int64_t value) { return value >= 1 && value <= kLongestAxis; };
      if (field->size() != rank || !std::ranges::all_of(*field, in_range)) {
        fail("its kernel {}, strides {} and dilations {} must each be {} positive numbers.", shape_text(window.kernel),
             shape_text(window.strides), shape_text(window.dilations), rank);
      }
    }
    NYBBLE_ASSERT(window.before.size() == rank && window.after.size() == rank);
  }

  Dims spatial_sizes(const Dims& shape) const { return {shape.begin() + 1, shape.end() - 1}; }

  Dims slide(const Window& window, bool round_up) {
    check_window(window);
    Dims shape = x().shape;
    for (size_t axis = 0; axis < window.rank(); ++axis) {
      const Dim& size = x().shape[axis + 1];
      const int64_t stride = window.strides[axis];
      assume_.require(at_least(min(window.before[axis], window.after[axis]), 0),
                      "the pads {} and {} must not be negative.", {window.before, window.after});
      const Dim room = size + window.before[axis] + window.after[axis] - window.extent(axis);
      // Rounding up adds no window that would start in the padding at the end.
      shape[axis + 1] = (round_up ? min(ceil_div(room, stride), floor_div(size + window.before[axis] - 1, stride))
                                  : floor_div(room, stride)) +
                        1;
      assume_.require(at_least(shape[axis + 1], 1), "the kernel {} does not fit in the input's {} with its pads.",
                      {to_dims(window.kernel), spatial_sizes(x().shape)});
    }
    return shape;
  }

  std::span<const Type* const> inputs_;
  Assumptions& assume_;
};

}  // namespace

void Assumptions::require(const Dim& condition, std::string message, std::vector<Dims> shapes) {
  if (condition.is_at_least(1)) return;
  Requirement requirement = {condition, node_, std::move(message), std::move(shapes)};
  if (condition == 0) fail("{}", requirement.explain(nullptr));
  requirements_.push_back(std::move(requirement));
}

Dims Assumptions::broadcast_shapes(const Dims& a, const Dims& b) {
  Dims result = a.size() >= b.size() ? a : b;
  for (size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    const Dim& x = a[a.size() - back];
    const Dim& y = b[b.size() - back];
    if (x != y)
      require(max(is_equal(x, y), max(is_equal(x, 1), is_equal(y, 1))), "{} and {} do not broadcast.", {a, b});
    result[result.size() - back] = broadcast(x, y);
  }
  return result;
}

std::vector<Type> infer_types(const Op& op, std::span<const Type* const> inputs, Assumptions& assumptions) {
  std::vector<Type> types = std::visit(Inference(inputs, assumptions), op);
  for (const Type& type : types) {
    if (type.shape.size() > kMostAxes)
      fail("its result has {} axes; at most {} are supported.", type.rank(), kMostAxes);
    if (const auto shape = constant_values(type.shape)) element_count(*shape);
  }
  return types;
}

}  // namespace nybble
