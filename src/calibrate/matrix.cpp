#include "calibrate/matrix.h"

#include <algorithm>
#include <cmath>

#include "base/shape.h"
#include "base/thread_pool.h"
#include "compile/compile.h"
#include "ir/builder.h"
#include "reference/fold.h"
#include "runtime/session.h"

namespace nybble::calibration {
namespace {

// Calls visit(row) on several threads, if there is enough work for them.
template <class Visit>
void for_each_row(int threads, const View& view, const Visit& visit) {
  const int64_t rows_each = divide_up(16'384, std::max<int64_t>(view.columns, 1));
  parallel_for(threads, divide_up(view.rows, rows_each), [&](int64_t task, int) {
    for (int64_t row = task * rows_each; row < std::min(view.rows, (task + 1) * rows_each); ++row) visit(row);
  });
}

Program compile_product(const CompileSettings& settings) {
  constexpr int64_t kTypicalSide = 512;
  Builder builder(reference::fold_constant);
  const Dim rows = builder.new_length("rows", kTypicalSide);
  const Dim depth = builder.new_length("depth", kTypicalSide);
  const Dim columns = builder.new_length("columns", kTypicalSide);
  const ValueId a = builder.input("a", {DType::float32, {rows, depth}});
  const ValueId b = builder.input("b", {DType::float32, {columns, depth}});
  builder.output("product", builder.add(MatMul{}, {a, builder.transpose(b, {1, 0})}));
  return compile(std::move(builder.graph()), settings);
}

}  // namespace

struct Algebra::Kernel {
  Kernel(const Options& options, int threads)
      : backends(options),
        program(compile_product({options, backends.backends(), threads})),
        platform(backends.backends()),
        runner(program, platform, threads) {}

  // The runner takes only dense tensors.
  static Tensor dense(const View& view, std::vector<float>& copy, int threads) {
    if (view.stride == view.columns) return Tensor::borrow(view.data, {view.rows, view.columns});
    copy.resize(std::max<size_t>(copy.size(), view.rows * view.columns));
    for_each_row(threads, view, [&](int64_t row) { std::ranges::copy(view.row(row), &copy[row * view.columns]); });
    return Tensor::borrow(copy.data(), {view.rows, view.columns});
  }

  runtime::BackendChain backends;
  Program program;
  runtime::Platform platform;
  runtime::Runner runner;
  std::vector<float> a;
  std::vector<float> b;
  std::vector<float> product;
};

Algebra::Algebra(const Options& options)
    : threads_(runtime::resolve_threads(options.threads)),
      kernel_(std::make_unique<Kernel>(Options{.isa = options.isa}, threads_)) {}

Algebra::~Algebra() = default;

void Algebra::add_product(const View& sum, const View& a, const View& b, float factor) {
  if (sum.rows == 0 || sum.columns == 0 || a.columns == 0) return;
  std::vector<float>& room = kernel_->product;
  room.resize(std::max<size_t>(room.size(), sum.rows * sum.columns));
  const NamedTensor operands[] = {{"a", Kernel::dense(a, kernel_->a, threads_)},
                                  {"b", Kernel::dense(b, kernel_->b, threads_)}};
  const NamedTensor product = {"product", Tensor::borrow(room.data(), {sum.rows, sum.columns})};
  kernel_->runner.run(operands, {&product, 1});
  for_each_row(threads_, sum, [&](int64_t row) {
    const float* const from = &room[row * sum.columns];
    float* const to = sum[row];
    for (int64_t column = 0; column < sum.columns; ++column) to[column] += factor * from[column];
  });
}

void Algebra::add_gram(const View& sum, const View& a) {
  constexpr int64_t kStrip = 192;
  for (int64_t first = 0; first < a.rows; first += kStrip) {
    const int64_t end = std::min(a.rows, first + kStrip);
    add_product(sum.row_range(first, a.rows).column_range(first, end), a.row_range(first, a.rows),
                a.row_range(first, end));
  }
}

void Algebra::transpose(const View& from, const View& to) const {
  constexpr int64_t kTile = 16;
  parallel_for(threads_, divide_up(to.rows, kTile), [&](int64_t task, int) {
    const int64_t end_row = std::min(to.rows, (task + 1) * kTile);
    for (int64_t first = 0; first < to.columns; first += kTile) {
      const int64_t end = std::min(to.columns, first + kTile);
      for (int64_t row = task * kTile; row < end_row; ++row) {
        for (int64_t column = first; column < end; ++column) to[row][column] = from[column][row];
      }
    }
  });
}

void Algebra::solve_panel(const View& rows, const View& triangle) const {
  for_each_row(threads_, rows, [&](int64_t row) {
    float* const values = rows[row];
    for (int64_t k = 0; k < rows.columns; ++k) {
      const float* const above = triangle[k];
      const float solved = values[k] /= above[k];
      for (int64_t later = k + 1; later < rows.columns; ++later) values[later] -= solved * above[later];
    }
  });
}

bool Algebra::factor(const View& matrix) {
  for (int64_t first = 0; first < matrix.rows; first += kPanel) {
    const int64_t end = std::min(matrix.rows, first + kPanel);
    const View rest = matrix.row_range(first, matrix.rows);
    const View panel = rest.column_range(first, end);
    const View done = rest.column_range(0, first);
    add_product(panel, done, done.row_range(0, end - first), -1);

    const View triangle = panel.row_range(0, end - first);
    for (int64_t row = 0; row < triangle.rows; ++row) {
      for (int64_t column = 0; column <= row; ++column) {
        double value = triangle[row][column];
        for (int64_t k = 0; k < column; ++k) value -= static_cast<double>(triangle[row][k]) * triangle[column][k];
        if (column == row && (value <= 0 || !std::isfinite(value))) return false;
        const double solved = column == row ? std::sqrt(value) : value / triangle[column][column];
        triangle[row][column] = triangle[column][row] = static_cast<float>(solved);
      }
    }
    const View below = panel.row_range(triangle.rows, panel.rows);
    solve_panel(below, triangle);
    transpose(below, matrix.row_range(first, end).column_range(end, matrix.columns));
  }
  return true;
}

void Algebra::solve(const View& rows, const View& factored) {
  for (int64_t first = 0; first < rows.columns; first += kPanel) {
    const int64_t end = std::min(rows.columns, first + kPanel);
    const View panel = rows.column_range(first, end);
    const View strip = factored.row_range(first, end);
    add_product(panel, rows.column_range(0, first), strip.column_range(0, first), -1);
    solve_panel(panel, strip.column_range(first, end));
  }
}

}  // namespace nybble::calibration
