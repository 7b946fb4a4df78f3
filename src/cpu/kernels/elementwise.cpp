#include <algorithm>
#include <array>
#include <cstring>
#include <type_traits>

#include "base/elements.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/strided_loop.h"

namespace nybble::cpu {
namespace {

using Block = StridedLoop::Block;
using BlockFunction = void (*)(const Block&, const Arguments&);

StridedLoop broadcast_loop(const Problem& problem, double elements_per_cycle) {
  const Shape& shape = problem.outputs[0].shape;
  std::vector<Shape> strides = {dense_strides(shape)};
  for (const Operand& input : problem.inputs) strides.push_back(broadcast_strides(input.shape, shape.size()));
  return {shape, strides, elements_per_cycle, problem.threads};
}

// One row of an input. Its step is a constant so that the compiler can vectorise the loop over it.
template <class T, int Step>
struct Row {
  const T* first;
  T operator[](int64_t index) const { return first[index * Step]; }
};

template <class T, class Visit>
void with_row(const Block& block, const Arguments& arguments, size_t input, int64_t row, const Visit& visit) {
  const T* first = arguments.input<T>(input) + block.offsets[input + 1] + row * block.row_strides[input + 1];
  block.steps[input + 1] == 0 ? visit(Row<T, 0>{first}) : visit(Row<T, 1>{first});
}

// Integers wrap on overflow, and dividing one by zero gives zero.
template <Function Kind, class T>
auto apply(T a, T b) {
  using Wrapping =
      typename std::conditional_t<std::is_integral_v<T>, std::make_unsigned<decltype(+a)>, std::type_identity<T>>::type;
  if constexpr (Kind == Function::add) return static_cast<T>(static_cast<Wrapping>(a) + static_cast<Wrapping>(b));
  if constexpr (Kind == Function::subtract) return static_cast<T>(static_cast<Wrapping>(a) - static_cast<Wrapping>(b));
  if constexpr (Kind == Function::multiply) return static_cast<T>(static_cast<Wrapping>(a) * static_cast<Wrapping>(b));
  if constexpr (Kind == Function::divide) {
    if (std::is_signed_v<T> && b == static_cast<T>(-1)) return static_cast<T>(-static_cast<Wrapping>(a));
    return static_cast<T>(b == 0 ? 0 : a / b);
  }
  if constexpr (Kind == Function::modulo || Kind == Function::remainder) {
    const auto rest = static_cast<T>(b == 0 || (std::is_signed_v<T> && b == static_cast<T>(-1)) ? 0 : a % b);
    const bool has_other_sign = Kind == Function::modulo && std::is_signed_v<T> && rest != 0 && (rest ^ b) < 0;
    return static_cast<T>(has_other_sign ? rest + b : rest);
  }
  if constexpr (Kind == Function::bit_and) return static_cast<T>(a & b);
  if constexpr (Kind == Function::min) return std::min(a, b);
  if constexpr (Kind == Function::max) return std::max(a, b);
  if constexpr (Kind == Function::equal) return static_cast<uint8_t>(a == b);
  if constexpr (Kind == Function::less) return static_cast<uint8_t>(a < b);
  if constexpr (Kind == Function::less_equal) return static_cast<uint8_t>(a <= b);
}

template <Function Kind, class T>
void binary_block(const Block& block, const Arguments& arguments) {
  const int64_t count = block.count;
  for (int64_t row = 0; row < block.rows; ++row) {
    auto* y = arguments.output<decltype(apply<Kind>(T(), T()))>() + block.offsets[0] + row * block.row_strides[0];
    with_row<T>(block, arguments, 0, row, [&](auto a) {
      with_row<T>(block, arguments, 1, row, [=](auto b) {
        for (int64_t i = 0; i < count; ++i) y[i] = apply<Kind>(a[i], b[i]);
      });
    });
  }
}

template <class T>
void select_block(const Block& block, const Arguments& arguments) {
  const int64_t count = block.count;
  for (int64_t row = 0; row < block.rows; ++row) {
    T* y = arguments.output<T>() + block.offsets[0] + row * block.row_strides[0];
    with_row<uint8_t>(block, arguments, 0, row, [&](auto condition) {
      with_row<T>(block, arguments, 1, row, [&](auto a) {
        with_row<T>(block, arguments, 2, row, [=](auto b) {
          for (int64_t i = 0; i < count; ++i) {
            const T if_true = a[i];
            const T if_false = b[i];
            y[i] = condition[i] != 0 ? if_true : if_false;
          }
        });
      });
    });
  }
}

template <class T>
BlockFunction exact_function(Function function) {
  switch (function) {
    case Function::equal: return binary_block<Function::equal, T>;
    case Function::less: return binary_block<Function::less, T>;
    case Function::less_equal: return binary_block<Function::less_equal, T>;
    case Function::select: return select_block<T>;
    default: break;
  }
  if constexpr (std::is_integral_v<T>) {
    switch (function) {
      case Function::add: return binary_block<Function::add, T>;
      case Function::subtract: return binary_block<Function::subtract, T>;
      case Function::multiply: return binary_block<Function::multiply, T>;
      case Function::divide: return binary_block<Function::divide, T>;
      case Function::modulo: return binary_block<Function::modulo, T>;
      case Function::remainder: return binary_block<Function::remainder, T>;
      case Function::bit_and: return binary_block<Function::bit_and, T>;
      case Function::min: return binary_block<Function::min, T>;
      case Function::max: return binary_block<Function::max, T>;
      default: break;
    }
  }
  return nullptr;
}

// `dtype` is that of the last operand.
BlockFunction exact_function(Function function, DType dtype) {
  switch (dtype) {
    case DType::float32: return exact_function<float>(function);
    case DType::int8: return exact_function<int8_t>(function);
    case DType::int16: return exact_function<int16_t>(function);
    case DType::int32: return exact_function<int32_t>(function);
    case DType::int64: return exact_function<int64_t>(function);
    case DType::uint8: return exact_function<uint8_t>(function);
    case DType::uint16: return exact_function<uint16_t>(function);
    case DType::uint32: return exact_function<uint32_t>(function);
    case DType::uint64: return exact_function<uint64_t>(function);
    case DType::boolean: return function >= Function::min ? exact_function<uint8_t>(function) : nullptr;
    default: return nullptr;
  }
}

// A pixel's few channels would fill a fraction of a vector. Where b repeats for each row, and the others run on, this
// maps many rows at a time against a longer copy of b. It leaves the last few.
void map_short_rows(const Elementwise& op, decltype(RowRoutines::elementwise) map, Runs& runs) {
  constexpr int64_t kLongestShortRun = 32;
  constexpr int64_t kRepeats = 16;
  if (runs.count > kLongestShortRun || runs.rows < 4 * kRepeats || runs.b == nullptr || runs.b_stride != 0 ||
      runs.b_step != 1 || runs.a_step != 1 || runs.a_stride != runs.count || runs.y_stride != runs.count)
    return;
  std::array<float, kLongestShortRun * kRepeats> repeated;
  for (int64_t i = 0; i < kRepeats; ++i) std::copy_n(runs.b, runs.count, repeated.begin() + i * runs.count);
  Runs joined = runs;
  joined.rows = runs.rows / kRepeats;
  joined.count = joined.a_stride = joined.y_stride = runs.count * kRepeats;
  joined.b = repeated.data();
  map(op, joined);
  runs.rows %= kRepeats;
  runs.a += joined.rows * joined.count;
  runs.y += joined.rows * joined.count;
}

// Null unless there is a vector routine.
CastRoutines::Cast cast_routine(const CastRoutines& casts, DType from, DType to) {
  if (from == DType::float32) {
    switch (to) {
      case DType::uint8: return casts.to_uint8;
      case DType::int8: return casts.to_int8;
      case DType::float16: return casts.to_halves;
      default: return nullptr;
    }
  }
  if (to != DType::float32) return nullptr;
  switch (from) {
    case DType::boolean: return casts.from_booleans;
    case DType::uint8: return casts.from_uint8;
    case DType::int8: return casts.from_int8;
    case DType::int16: return casts.from_int16;
    case DType::int32: return casts.from_int32;
    case DType::int64: return casts.from_int64;
    case DType::float16: return casts.from_halves;
    default: return nullptr;
  }
}

}  // namespace

bool supports_float_map(const Step& step, const Target& /*target*/) {
  const auto* op = std::get_if<Elementwise>(&step.op);
  return op != nullptr && op->function != Function::select && step.writes[0].type.dtype == DType::float32;
}

LaunchPtr bind_float_map(const Problem& problem, const Target& target) {
  const Elementwise op = std::get<Elementwise>(problem.op);
  const bool is_binary = operand_count(op.function) == 2;
  return make_launch([op, is_binary, loop = broadcast_loop(problem, is_binary ? 3 : 1),
                      map = target.routines.rows.elementwise](const Arguments& arguments) {
    loop.run([&](const Block& block) {
      Runs runs = {.rows = block.rows,
                   .count = block.count,
                   .y = arguments.output<float>() + block.offsets[0],
                   .y_stride = block.row_strides[0],
                   .a = arguments.input<float>(0) + block.offsets[1],
                   .a_stride = block.row_strides[1],
                   .a_step = block.steps[1],
                   .b = is_binary ? arguments.input<float>(1) + block.offsets[2] : nullptr,
                   .b_stride = block.row_strides[2],
                   .b_step = block.steps[2]};
      map_short_rows(op, map, runs);
      map(op, runs);
    });
  });
}

bool supports_exact_map(const Step& step, const Target& /*target*/) {
  const auto* op = std::get_if<Elementwise>(&step.op);
  return op != nullptr && exact_function(op->function, step.reads.back().type.dtype) != nullptr;
}

LaunchPtr bind_exact_map(const Problem& problem, const Target& /*target*/) {
  const BlockFunction function =
      exact_function(std::get<Elementwise>(problem.op).function, problem.inputs.back().dtype);
  return make_launch([function, loop = broadcast_loop(problem, 1)](const Arguments& arguments) {
    loop.run([&](const Block& block) { function(block, arguments); });
  });
}

LaunchPtr bind_reinterpret(const Problem& problem, const Target& /*target*/) {
  return make_launch([bytes = problem.inputs[0].size * problem.inputs[0].element_bytes()](const Arguments& arguments) {
    std::memcpy(arguments.outputs[0], arguments.inputs[0], bytes);
  });
}

LaunchPtr bind_cast(const Problem& problem, const Target& target) {
  const Operand& x = problem.inputs[0];
  const Operand& y = problem.outputs[0];
  return make_launch([x, y, cast = cast_routine(target.routines.casts, x.dtype, y.dtype),
                      elements = Ranges(x.size, 1, problem.threads)](const Arguments& arguments) {
    elements.run([&](int64_t first, int64_t count, int) {
      const std::byte* const from = arguments.inputs[0] + first * x.element_bytes();
      std::byte* const to = arguments.outputs[0] + first * y.element_bytes();
      cast != nullptr ? cast(from, count, to) : convert_elements(x.dtype, from, y.dtype, to, count);
    });
  });
}

}  // namespace nybble::cpu
