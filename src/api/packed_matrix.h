#pragma once

#include <map>
#include <memory>
#include <optional>

#include "api/kernel_call.h"
#include "base/cpu_features.h"
#include "base/fork_safe_mutex.h"

namespace nybble::ops {

// A matrix holds only its packed form, which serves both `linear` and `gather`. A filter's layout depends on the
// convolution's groups, so it also keeps its canonical form, and is packed when a convolution first needs it.
class QuantizedMatrix::Packed {
 public:
  Packed(Weights weights, Shape shape, Precision precision, const KernelOptions& options);

  const Shape& shape() const { return shape_; }
  int bits() const { return format_.code.bits; }
  int64_t weight_bytes() const { return weight_bytes_; }
  Tensor decoded() const;

  // `op` is a Conv or a Lookup. `x` is its first input, and `bias` may be absent.
  void run(const Op& op, const Argument& x, const Argument& bias, const Argument& y,
           const KernelOptions& options) const;
  Tensor transposed(const Tensor& x, const Shape& order, const KernelOptions& options,
                    const std::optional<Tensor>& result = {}) const;

 private:
  struct Layout {
    std::string_view method;
    PackedWeights weights;
  };

  Step step_for(const Op& op) const;
  const Layout& layout_for(int64_t groups, int threads) const;

  Shape shape_;
  WeightFormat format_;
  int64_t weight_bytes_;
  Isa isa_;
  std::unique_ptr<Backend> backend_;
  std::optional<Weights> canonical_;
  mutable ForkSafeMutex mutex_;
  mutable std::map<int64_t, Layout> layouts_;  // By the count of groups.
};

}  // namespace nybble::ops
