// Scatters and running totals: plain loops, for the common types.
#include <cmath>
#include <cstring>

#include "cpu/kernels/cells.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/launch.h"
#include "ir/indexing.h"

namespace nybble::cpu {
namespace {

// Integers wrap.
template <class T>
T sum_or_product(bool multiplies, T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    using Bits = std::make_unsigned_t<T>;
    return static_cast<T>(multiplies ? static_cast<Bits>(a) * static_cast<Bits>(b)
                                     : static_cast<Bits>(a) + static_cast<Bits>(b));
  } else {
    return multiplies ? a * b : a + b;
  }
}

template <class T>
T scattered(Scatter::Kind kind, T earlier, T update) {
  if (kind == Scatter::Kind::min) return update < earlier || std::isnan(update) ? update : earlier;
  if (kind == Scatter::Kind::max) return update > earlier || std::isnan(update) ? update : earlier;
  return sum_or_product(kind == Scatter::Kind::multiply, earlier, update);
}

// One thread, since later updates to a row must follow earlier ones. Replacing does not depend on T.
template <class T>
LaunchPtr bind_scatter(const Problem& problem, Scatter::Kind kind) {
  const Operand& table = problem.inputs[0];
  return make_launch([kind, rows = table.shape[0], width = table.shape[1],
                      row_bytes = table.shape[1] * table.element_bytes(),
                      count = problem.inputs[1].size](const Arguments& arguments) {
    std::memcpy(arguments.outputs[0], arguments.inputs[0], rows * row_bytes);
    const auto* const indices = arguments.input<int64_t>(1);
    if (kind == Scatter::Kind::replace) {
      return with_cell(row_bytes, [=, y = arguments.outputs[0], updates = arguments.inputs[2]](auto cell) {
        for (int64_t index = 0; index < count; ++index)
          cell.copy(y + gather_position(indices[index], rows) * cell.bytes(), updates + index * cell.bytes());
      });
    }
    for (int64_t index = 0; index < count; ++index) {
      T* const y = arguments.output<T>() + gather_position(indices[index], rows) * width;
      for (int64_t i = 0; i < width; ++i) y[i] = scattered(kind, y[i], arguments.input<T>(2)[index * width + i]);
    }
  });
}

// Of `size` elements, whose totals lie `inner` apart.
template <bool Multiplies, class T>
void cumulate(const T* __restrict x, int64_t size, int64_t inner, T* __restrict y) {
  constexpr int64_t kFewestVectorColumns = 8;
  std::copy_n(x, std::min(inner, size), y);
  if (inner >= kFewestVectorColumns) {
    for (int64_t row = inner; row < size; row += inner) {
      for (int64_t i = row; i < row + inner; ++i) y[i] = sum_or_product(Multiplies, y[i - inner], x[i]);
    }
    return;
  }
  // A total stays in a register.
  for (int64_t column = 0; column < std::min(inner, size); ++column) {
    T total = x[column];
    for (int64_t i = column + inner; i < size; i += inner) y[i] = total = sum_or_product(Multiplies, total, x[i]);
  }
}

template <class T>
LaunchPtr bind_cumulate(const Problem& problem, bool multiplies) {
  const Shape& shape = problem.inputs[0].shape;
  const int64_t inner = shape[2];
  const int64_t size = shape[1] * inner;
  const Ranges ranges(shape[0], size, problem.threads);
  return make_launch([=](const Arguments& arguments) {
    ranges.run([&](int64_t first, int64_t count, int) {
      for (int64_t outer = first; outer < first + count; ++outer) {
        const T* const x = arguments.input<T>(0) + outer * size;
        T* const y = arguments.output<T>() + outer * size;
        (multiplies ? cumulate<true, T> : cumulate<false, T>)(x, size, inner, y);
      }
    });
  });
}

template <class T>
LaunchPtr bind_ordered_as(const Problem& problem) {
  if (const auto* scatter = std::get_if<Scatter>(&problem.op)) return bind_scatter<T>(problem, scatter->kind);
  return bind_cumulate<T>(problem, std::get<Cumulate>(problem.op).multiplies);
}

}  // namespace

bool supports_ordered(const Step& step, const Target& /*target*/) {
  const auto* scatter = std::get_if<Scatter>(&step.op);
  if (scatter == nullptr && !std::holds_alternative<Cumulate>(step.op)) return false;
  const DType dtype = step.reads[0].type.dtype;
  return dtype == DType::float32 || dtype == DType::float64 || dtype == DType::int32 || dtype == DType::int64 ||
         (scatter != nullptr && scatter->kind == Scatter::Kind::replace);
}

LaunchPtr bind_ordered(const Problem& problem, const Target& /*target*/) {
  switch (problem.inputs[0].dtype) {
    case DType::float32: return bind_ordered_as<float>(problem);
    case DType::float64: return bind_ordered_as<double>(problem);
    case DType::int32: return bind_ordered_as<int32_t>(problem);
    default: return bind_ordered_as<int64_t>(problem);
  }
}

}  // namespace nybble::cpu
