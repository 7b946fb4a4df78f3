#include "api/front_ends.h"

namespace nybble {

QuantizeResult quantize_or_calibrate(const std::string& model, const std::string& output, const Options& options,
                                     const Calibration& calibration, const QuantizeProgress& progress) {
  if (calibration.size == 0) return quantize(model, output, options, progress);
  return calibrate(model, output, calibration, options, progress);
}

Image image_of(const ImageInput& input) {
  if (const auto* frame = std::get_if<Frame>(&input)) return Image::copy_of(*frame);
  const auto* const path = std::get_if<std::filesystem::path>(&input);
  return path != nullptr ? Image::load(*path) : Image::decode(std::get<std::span<const std::byte>>(input));
}

ops::KernelOptions kernel_options(const Options& options) { return {options.threads, options.isa}; }

ops::MatrixOptions matrix_options(const Options& options) {
  ops::MatrixOptions matrix = {.symmetric = options.symmetric, .precision = options.precision};
  if (options.bits != 0) matrix.bits = options.bits;
  if (options.group != 0) matrix.group = options.group;
  return matrix;
}

}  // namespace nybble
