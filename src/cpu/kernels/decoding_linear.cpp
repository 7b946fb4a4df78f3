// A few rows of floats times codes that are decoded in registers.
#include "cpu/kernels/coded_panels.h"
#include "cpu/kernels/geometry.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/product_loop.h"

namespace nybble::cpu {
namespace {

class DecodingLinear final : public Launch {
 public:
  DecodingLinear(const Problem& problem, const Target& target)
      : routines_(target.routines.coded),
        shape_(weight_shape(problem)),
        panels_(problem.weights.value(), 1, target.routines),
        geometry_(std::get<Conv>(problem.op).window, problem),
        zeros_(shape_.channels),
        scratch_(problem.threads),
        loop_(problem, nullptr, target, loop_sizes(), scratch_) {}

  int64_t scratch_bytes() const override { return scratch_.bytes(); }

  void run(const Arguments& arguments) const override {
    const std::byte* const weights = arguments.inputs[Conv::kWeights] + panels_offset(shape_.rows);
    const Pixels pixels(arguments.inputs[Conv::kX], row_bytes(), zeros_.data());
    const auto fill_table = [&](int64_t first, int64_t rows, const std::byte** table, int) {
      geometry_.fill_table(pixels, first, rows, table);
    };
    loop_.run(arguments, scratch_, fill_table, [&](Strip& strip, int64_t panel, ProductLoop::Slab, int) {
      strip.weights = weights + panel * panels_.panel_bytes();
      routines_.multiply_decoding(strip, panels_.format(), panels_.places().data(), panels_.spans().data());
    });
  }

 private:
  int64_t row_bytes() const { return shape_.channels * int64_t{sizeof(float)}; }

  ProductLoop::Sizes loop_sizes() const {
    return {.grid = panels_.grid(),
            .taps = 1,
            .steps = shape_.channels,
            .most_slab_steps = shape_.channels,
            .tiling = {.rows = geometry_.output_pixels(),
                       .panels = panels_.grid().panels(),
                       .row_bytes = row_bytes(),
                       .panel_bytes = panels_.panel_bytes(),
                       .cycles = 4 * shape_.channels,
                       .least_rows = 48}};
  }

  const CodedRoutines& routines_;
  WeightShape shape_;
  CodedPanels panels_;
  Geometry geometry_;
  std::vector<float> zeros_;
  Scratch scratch_;
  ProductLoop loop_;
};

}  // namespace

LaunchPtr bind_decoding_linear(const Problem& problem, const Target& target) {
  return std::make_unique<DecodingLinear>(problem, target);
}

}  // namespace nybble::cpu
