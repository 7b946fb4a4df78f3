#include "calibrate/shelf.h"

#include <algorithm>

#include "base/error.h"
#include "quant/quantize.h"

namespace nybble::calibration {
namespace {

std::vector<std::span<std::byte>> contents_of(Weights& weights) {
  const auto bytes_of = [](const Tensor& tensor) { return std::span(tensor.mutable_data(), tensor.byte_size()); };
  return {bytes_of(weights.data), bytes_of(weights.scales),
          weights.offsets ? bytes_of(*weights.offsets) : std::span<std::byte>(),
          weights.multiples ? bytes_of(*weights.multiples) : std::span<std::byte>(),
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

runtime::FinishedMatrices Shelf::put(const Subject& subject, Quantizer quantize) {
  runtime::FinishedMatrices finished;
  const std::span<const Weights> matrices = subject.weights->matrices();
  for (size_t index = 0; index < matrices.size(); ++index)
    finished[matrix_key(matrices[index])] = put(quantize(matrices[index], index));
  return finished;
}

std::string Shelf::entry_of(const Subject& subject, const runtime::FinishedMatrices& finished) {
  std::string entry;
  for (const Weights& matrix : subject.weights->matrices()) {
    const runtime::FinishedMatrix& own = finished.at(matrix_key(matrix));
    Weights weights = own.read();
    for (const std::span<std::byte> bytes : contents_of(weights)) append_array<std::byte>(entry, bytes);
    append_array<float>(entry, own.corrections.input_scales);
    append_array<float>(entry, own.corrections.shifts);
  }
  return entry;
}

runtime::FinishedMatrices Shelf::put_back(const Subject& subject, const Quantization& format, std::string_view entry) {
  return put(subject, [&](const Weights& matrix, size_t) {
    QuantizedPart part = {.weights = blank_weights(quantized_format(matrix.format.shape, format))};
    for (const std::span<std::byte> bytes : contents_of(part.weights)) {
      const std::vector<std::byte> kept = take_array<std::byte>(entry);
      NYBBLE_ASSERT(kept.size() == bytes.size());
      std::ranges::copy(kept, bytes.begin());
    }
    part.corrections = {take_array<float>(entry), take_array<float>(entry)};
    return part;
  });
}

}  // namespace nybble::calibration
