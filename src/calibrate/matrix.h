// Dense fp32 matrices, and their products on the CPU backend's kernels.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "nybble/options.h"

namespace nybble::calibration {

// Part of a row-major matrix.
struct View {
  float* data = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t stride = 0;

  float* operator[](int64_t row) const { return data + row * stride; }
  std::span<float> row(int64_t index) const { return {(*this)[index], static_cast<size_t>(columns)}; }
  View row_range(int64_t first, int64_t end) const { return {(*this)[first], end - first, columns, stride}; }
  View column_range(int64_t first, int64_t end) const { return {data + first, rows, end - first, stride}; }
};

// A view that owns its elements, which start as zeros.
class Matrix : public View {
 public:
  Matrix() = default;
  Matrix(int64_t row_count, int64_t column_count) : elements_(row_count * column_count) {
    static_cast<View&>(*this) = {elements_.data(), row_count, column_count, column_count};
  }
  Matrix(Matrix&&) = default;
  Matrix& operator=(Matrix&&) = default;
  ~Matrix() = default;

 private:
  std::vector<float> elements_;
};

// Results have the same bits for any thread count. For one thread at a time.
class Algebra {
 public:
  explicit Algebra(const Options& options);
  ~Algebra();

  int threads() const { return threads_; }

  // sum += factor * a * transpose(b)
  void add_product(const View& sum, const View& a, const View& b, float factor = 1);
  // The lower triangle of sum += a * transpose(a). Some elements above the diagonal change too.
  void add_gram(const View& sum, const View& a);
  void transpose(const View& from, const View& to) const;

  // From the lower triangle of a symmetric matrix H, makes the L of H = L * transpose(L). The transpose goes above the
  // diagonal. False if H is not positive definite.
  bool factor(const View& matrix);
  // Replaces `rows` by the X of X * transpose(L) = rows, where `factored` is as `factor` left it.
  void solve(const View& rows, const View& factored);

 private:
  struct Kernel;

  void solve_panel(const View& rows, const View& triangle) const;

  int threads_;
  std::unique_ptr<Kernel> kernel_;
};

// The columns that a triangular method takes at a time. Between them, it is one large product.
constexpr int64_t kPanel = 64;

}  // namespace nybble::calibration
