#pragma once

#include "calibrate/matrix.h"
#include "quant/layer_weights.h"

namespace nybble::calibration {

// A layer's matrix as fp32, without the factors that the layer folded into it.
class WeightReader {
 public:
  explicit WeightReader(const Weights& layer)
      : origin_(layer.origin), weights_(fetch({.format = layer.format, .origin = layer.origin})) {}
  WeightReader(const WeightReader&) = delete;
  WeightReader& operator=(const WeightReader&) = delete;
  ~WeightReader() { origin_->tensor->release_pages(); }

  void read(int64_t row, std::span<float> values) const {
    weights_.read_row(row, values);
    for (float& value : values) value *= weights_.row_factor(row);
  }

  Matrix read(int64_t first, int64_t end) const {
    Matrix rows(end - first, weights_.format.shape.depth());
    for (int64_t row = first; row < end; ++row) read(row, rows.row(row - first));
    return rows;
  }

 private:
  std::shared_ptr<const WeightOrigin> origin_;
  Weights weights_;
};

}  // namespace nybble::calibration
