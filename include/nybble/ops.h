#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "nybble/tensor.h"

/// The CPU kernels alone, with no model. They read and fill the caller's tensors, may be called from any number of
/// threads at once, and give the same bits for any thread count. They report failure by throwing an Error. Later
/// releases add fields at the end of each struct.
namespace nybble::ops {

struct KernelOptions {
  /// As in Options.
  int threads = 0;
  std::string isa = "best";
};

/// y = (x - mean) * inverse_deviation * scale + bias, where inverse_deviation = 1 / sqrt(variance + epsilon).
///
/// x is float32, float16 or bfloat16. Its axes from `axis` on make one row, which is normalised alone.
struct NormForward {
  Tensor x;
  /// One element for each of a row's, in float32 or x's type.
  std::optional<Tensor> scale = {};
  std::optional<Tensor> bias = {};
  /// Of x's type and shape. It may be x itself; no other output may overlap anything.
  Tensor y;
  /// What the backward pass needs: one float32 for each row.
  std::optional<Tensor> mean = {};
  std::optional<Tensor> inverse_deviation = {};
  int64_t axis = -1;
  float epsilon = 1e-5f;
};

/// The gradients of x, scale and bias, from that of y. Types and sizes are as in NormForward.
struct NormBackward {
  Tensor dy;
  Tensor x;
  std::optional<Tensor> scale = {};
  std::optional<Tensor> mean = {};
  Tensor inverse_deviation;
  /// It may be dy itself; no other output may overlap anything.
  Tensor dx;
  /// They are overwritten, not added to.
  std::optional<Tensor> dscale = {};
  std::optional<Tensor> dbias = {};
  int64_t axis = -1;
};

void layer_norm(const NormForward& norm, const KernelOptions& options = {});
/// Needs the mean.
void layer_norm_backward(const NormBackward& norm, const KernelOptions& options = {});

/// An RMS norm takes the mean as 0, so these two have no tensor for it.
void rms_norm(const NormForward& norm, const KernelOptions& options = {});
void rms_norm_backward(const NormBackward& norm, const KernelOptions& options = {});

}  // namespace nybble::ops
