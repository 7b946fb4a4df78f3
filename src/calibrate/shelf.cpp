#include "calibrate/shelf.h"

#include "quant/quantize.h"

namespace nybble::calibration {
namespace {

std::vector<std::span<std::byte>> contents_of(Weights& weights) {
  const auto bytes_of = [](const Tensor& tensor) { return std::span(tensor.mutable_data(), tensor.byte_size()); };
  return {bytes_of(weights.data), bytes_of(weights.scales),
          weights.offsets ? bytes_of(*weights.offsets) : std::span<std::byte>(),
          std::as_writable_bytes(std::span(weights.row_factors))};
}

}  // namespace

runtime::FinishedMatrix Shelf::put(QuantizedPart part) {
  const int64_t start = file_.append({});
  for (const std::span<std::byte> bytes : contents_of(part.weights)) file_.append(bytes);
  const auto read = [this, start, format = part.weights.format] {
    Weights weights = blank_weights(format);
    int64_t offset = start;
    for (const std::span<std::byte> bytes : contents_of(weights)) {
      file_.read(offset, bytes);
      offset += std::ssize(bytes);
    }
    return weights;
  };
  return {part.weights.format, std::move(part.corrections), read};
}

}  // namespace nybble::calibration
