// Reads rows out of the panels that a linear layer would multiply by.
#include "base/elements.h"
#include "base/half.h"
#include "cpu/kernels/coded_panels.h"
#include "cpu/kernels/conv_epilogue.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/launch.h"
#include "ir/indexing.h"

namespace nybble::cpu::lookup {
namespace {

constexpr int64_t kDecodedDepth = 128;

int64_t row_at(const Arguments& arguments, DType index_type, int64_t index, const WeightShape& shape) {
  return checked_row(load_integer(index_type, arguments.inputs[Lookup::kIndices], index), shape.rows);
}

// A row is one lane of a panel. Decoding the other lanes too costs little, as they share its cache lines.
class CodedLookup final : public Launch {
 public:
  CodedLookup(const Problem& problem, const Target& target)
      : index_type_(problem.inputs[Lookup::kIndices].dtype),
        shape_(problem.weights.value().shape),
        panels_(problem.weights.value(), 1, target.routines),
        ranges_(problem.inputs[Lookup::kIndices].size, 4 * shape_.channels, problem.threads),
        scratch_(problem.threads),
        decoded_(scratch_.add_private<float>((kDecodedDepth + int64_t{2} * kLongestBlock) * panels_.grid().width)) {}

  int64_t scratch_bytes() const override { return scratch_.bytes(); }

  void run(const Arguments& arguments) const override {
    const int64_t width = panels_.grid().width;
    ranges_.run([&](int64_t first, int64_t count, int slot) {
      float* const decoded = scratch_.get(arguments, decoded_, slot) + kLongestBlock * width;
      for (int64_t index = first; index < first + count; ++index) {
        const int64_t row = row_at(arguments, index_type_, index, shape_);
        const float factor = arguments.input<float>(Lookup::kWeights)[row];
        const std::byte* const panel =
            arguments.inputs[Lookup::kWeights] + panels_offset(shape_.rows) + row / width * panels_.panel_bytes();
        const float* const lane = decoded + row % width;
        float* const y = arguments.output<float>() + index * shape_.channels;
        for (int64_t start = 0; start < shape_.channels; start += kDecodedDepth) {
          const int64_t depth = std::min(kDecodedDepth, shape_.channels - start);
          panels_.decode(panel, width, start, depth, decoded, width);
          for (int64_t k = 0; k < depth; ++k) y[start + k] = factor * lane[k * width];
        }
      }
    });
  }

 private:
  DType index_type_;
  WeightShape shape_;
  CodedPanels panels_;
  Ranges ranges_;
  Scratch scratch_;
  Scratch::Private<float> decoded_;
};

float widened(DType dtype, const std::byte* element) {
  if (dtype == DType::float32) return load_unaligned<float>(element);
  const auto bits = load_unaligned<uint16_t>(element);
  return dtype == DType::float16 ? half_to_float(bits) : bfloat_to_float(bits);
}

// Each element of the panels is `together` weights of this type.
LaunchPtr bind_lanes(const Problem& problem, const FloatPanels& panels, DType dtype, int64_t together) {
  const WeightShape shape = problem.weights.value().shape;
  const DType index_type = problem.inputs[Lookup::kIndices].dtype;
  const Ranges ranges(problem.inputs[Lookup::kIndices].size, 8 * shape.channels, problem.threads);
  return make_launch([=, weight_bytes = panels.element_bytes / together](const Arguments& arguments) {
    ranges.run([&](int64_t first, int64_t count, int) {
      for (int64_t index = first; index < first + count; ++index) {
        const int64_t row = row_at(arguments, index_type, index, shape);
        const float factor = arguments.input<float>(Lookup::kWeights)[row];
        const PanelGrid::Panel panel = panels.grid[row / panels.grid.width];
        const std::byte* lane = arguments.inputs[Lookup::kWeights] + panels_offset(shape.rows) + panels.offset(panel) +
                                (row - panel.first) * panels.element_bytes;
        const int64_t step = panels.stride(panel) * panels.element_bytes;
        float* y = arguments.output<float>() + index * shape.channels;
        for (int64_t k = 0; k < panels.depth; ++k, lane += step) {
          for (int64_t i = 0; i < together; ++i) *y++ = factor * widened(dtype, lane + i * weight_bytes);
        }
      }
    });
  });
}

}  // namespace

bool supports_floats(const Step& step, const Target& /*target*/) {
  return std::holds_alternative<Lookup>(step.op) && step.weights && !step.weights->is_coded();
}

bool supports_coded(const Step& step, const Target& /*target*/) {
  return std::holds_alternative<Lookup>(step.op) && step.weights && step.weights->is_coded() &&
         fits_coded_panels(*step.weights);
}

LaunchPtr bind_coded(const Problem& problem, const Target& target) {
  return std::make_unique<CodedLookup>(problem, target);
}

LaunchPtr bind_floats(const Problem& problem, const Target& target) {
  const WeightFormat& format = problem.weights.value();
  return bind_lanes(problem, float_panels(format.shape, format.code.dtype, 1, target.routines), format.code.dtype, 1);
}

bool supports_pairs(const Step& step, const Target& target) {
  return std::holds_alternative<Lookup>(step.op) && bfloat_conv::takes_weights_of(step, target);
}

LaunchPtr bind_pairs(const Problem& problem, const Target& target) {
  return bind_lanes(problem, bfloat_conv::pair_panels(problem.weights.value().shape, 1, target.routines),
                    DType::bfloat16, 2);
}

}  // namespace nybble::cpu::lookup
