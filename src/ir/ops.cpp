#include "ir/ops.h"

#include <array>

namespace nybble {

std::string_view name_of(Function function) {
  constexpr auto kNames = std::to_array<std::string_view>({
      "abs",   "negate",     "sign",       "floor",        "ceil",       "round",   "sqrt",       "exp",
      "log",   "sin",        "cos",        "atan",         "tanh",       "erf",     "sigmoid",    "softplus",
      "clamp", "leaky_relu", "elu",        "hard_sigmoid", "hard_swish", "gelu",    "gelu_tanh",  "silu",
      "snap",  "add",        "subtract",   "multiply",     "divide",     "modulo",  "remainder",  "power",
      "min",   "max",        "prelu",      "bit_and",      "bit_or",     "bit_xor", "shift_left", "shift_right",
      "equal", "less",       "less_equal", "select",
  });
  static_assert(kNames.size() == static_cast<size_t>(Function::select) + 1);
  return kNames[static_cast<size_t>(function)];
}

std::string_view name_of(const Op& op) {
  constexpr auto kNames = std::to_array<std::string_view>({
      "elementwise",   "cast",    "reshape",     "transpose",  "slice",      "expand",     "concat",  "pad",
      "gather",        "iota",    "sizes",       "reduce",     "matmul",     "conv",       "pool",    "norm",
      "norm_gradient", "softmax", "lookup",      "attention",  "read_sizes", "if",         "scatter", "cumulate",
      "top_indices",   "loop",    "reinterpret", "fourier",    "suppress",   "random",     "recode",  "translate",
      "formula",       "blend",   "attention",   "conv_chain", "short_conv", "recurrence", "route",   "experts",
  });
  static_assert(kNames.size() == std::variant_size_v<Op>);
  if (const auto* elementwise = std::get_if<Elementwise>(&op)) return name_of(elementwise->function);
  if (const auto* conv = std::get_if<Conv>(&op); conv != nullptr && conv->window.rank() == 0) return "linear";
  return kNames[op.index()];
}

std::vector<DType> Formula::operand_dtypes(std::vector<DType> of_inputs) const {
  std::vector<DType> dtypes = std::move(of_inputs);
  for (const Part& part : parts) {
    DType dtype = dtypes[part.operands.back()];
    if (const auto* cast = std::get_if<Cast>(&part.op)) dtype = cast->to;
    if (const auto* map = std::get_if<Elementwise>(&part.op); map != nullptr && is_comparison(map->function))
      dtype = DType::boolean;
    dtypes.push_back(dtype);
  }
  return dtypes;
}

void for_each_dim(Op& op, FunctionRef<void(Dim&)> visit) {
  const auto each = [&](Dims& dims) {
    for (Dim& dim : dims) visit(dim);
  };
  const auto each_of_slice = [&](Slice& slice) {
    for (Dims* dims : {&slice.starts, &slice.steps, &slice.sizes}) each(*dims);
  };
  std::visit(
      [&]<class Record>(Record& record) {
        if constexpr (std::is_same_v<Record, Reshape> || std::is_same_v<Record, Expand>) {
          each(record.shape);
        } else if constexpr (std::is_same_v<Record, Slice>) {
          each_of_slice(record);
        } else if constexpr (std::is_same_v<Record, Formula>) {
          for (Formula::Part& part : record.parts) {
            if (auto* slice = std::get_if<Slice>(&part.op)) each_of_slice(*slice);
          }
        } else if constexpr (std::is_same_v<Record, Pad>) {
          each(record.before);
          each(record.after);
        } else if constexpr (std::is_same_v<Record, Conv> || std::is_same_v<Record, Pool>) {
          each(record.window.before);
          each(record.window.after);
        } else if constexpr (requires { record.count; }) {
          visit(record.count);
        } else if constexpr (std::is_same_v<Record, Sizes>) {
          each(record.values);
        }
      },
      op);
}

}  // namespace nybble
