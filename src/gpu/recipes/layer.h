// What the recipes of kernels that include epilogue.cl share.
#pragma once

#include "gpu/kernels/layer_params.h"
#include "gpu/recipes/common.h"
#include "gpu/weight_layout.h"

namespace nybble::gpu {

// A step with packed weights.
class Layer {
 public:
  // The request must outlive it.
  explicit Layer(const Request& request);

  const Conv& op() const { return std::get<Conv>(request_.problem.op); }
  const WeightLayout& layout() const { return layout_; }
  // Each needs dispatches of its own. There is one, unless the weights are larger than a buffer.
  const std::vector<WeightPiece>& pieces() const { return pieces_; }
  // The output's rows, or its pixels across the batch.
  int64_t pixels() const;

  // Those of weights.cl.
  Constants weight_constants() const;
  // With those of epilogue.cl.
  Constants epilogue_constants() const;
  // With X too.
  Constants constants() const;
  std::string input_storage() const;

  Place input() const;
  Place weights(size_t piece) const;
  // x, and then LAYER_BUFFERS.
  std::vector<Place> buffers(size_t piece) const;
  LayerParams params(size_t piece) const;

 private:
  const Request& request_;
  WeightLayout layout_;
  std::vector<WeightPiece> pieces_;
};

// The Images that a problem's operands can be, on this device.
uint8_t possible_images(const Problem& problem, const DeviceInfo& device);

}  // namespace nybble::gpu
