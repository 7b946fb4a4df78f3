#include "cpu/kernels/byte_layer.h"
#include "cpu/kernels/conv_cost.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/product_loop.h"

namespace nybble::cpu::byte_conv {
namespace {

class ByteConv final : public Launch {
 public:
  ByteConv(const Problem& problem, const Target& target, const Problem* depthwise)
      : scratch_(problem.threads),
        loop_(problem, depthwise, target, loop_sizes(problem, target.routines), scratch_),
        layer_(problem, target.routines, loop_.most_rows(), scratch_) {}

  int64_t scratch_bytes() const override { return scratch_.bytes(); }

  void run(const Arguments& arguments) const override {
    for (int slot = 0; slot < scratch_.slots(); ++slot) layer_.inputs().forget(arguments, scratch_, slot);
    const auto prepare = [&](int64_t first, int64_t rows, const std::byte**, int slot) {
      layer_.inputs().prepare(arguments, scratch_, first, rows, slot);
    };
    loop_.run(arguments, scratch_, prepare, [&](const Strip& strip, int64_t panel, ProductLoop::Slab, int slot) {
      layer_.multiply(arguments, scratch_, strip.destination, panel, slot);
    });
  }

  int64_t copy_bytes() const override { return layer_.copy_bytes(); }
  void make_copy(const std::byte* packed, std::byte* copy) const override { layer_.make_copy(packed, copy); }

 private:
  // The depth is not cut into slabs: a panel is read from the level-2 cache as quickly as it is multiplied.
  static ProductLoop::Sizes loop_sizes(const Problem& problem, const Routines& routines) {
    const WeightFormat& format = problem.weights.value();
    const BytePanels panels(format, std::get<Conv>(problem.op).window, routines);
    return {.grid = panels.grid(),
            .tiling = {.rows = output_rows(problem),
                       .panels = panels.grid().panels(),
                       .row_bytes = format.shape.channels * routines.bytes.activation_bytes,
                       .panel_bytes = panels.panel_bytes(),
                       .cycles = panels.runs() * (panels.steps() + 2) * 2,
                       .tile_rows = routines.bytes.tile_rows,
                       .least_rows = panels.is_narrow() ? 96 : 48,
                       .exchange_bytes = 3 * (format.shape.channels * problem.inputs[Conv::kX].element_bytes() +
                                              format.shape.rows * problem.outputs[0].element_bytes())}};
  }

  Scratch scratch_;
  ProductLoop loop_;
  ByteLayer layer_;
};

// A linear layer is left out, since a transformer's outliers need short blocks. So is a signal, which is all one line.
bool may_quantize_input(const Step& step, const Target& target) {
  if (!int8_conv::may_round_input(step, target)) return false;
  const Conv& conv = std::get<Conv>(step.op);
  return conv.window.rank() == 2 && has_integer_runs(conv, step.weights.value().shape) &&
         (is_pointwise(conv.window) || step.reads[Conv::kX].type.shape[1] != 1);
}

BytePanels panels_of(const Step& step, const Target& target) {
  return {step.weights.value(), std::get<Conv>(step.op).window, target.routines};
}

}  // namespace

bool supports(const Step& step, const Target& target) {
  const auto* conv = std::get_if<Conv>(&step.op);
  if (conv == nullptr || !step.weights || !may_take_codes(*conv, *step.weights)) return false;
  if (!has_grid(step)) return may_quantize_input(step, target);
  const bool only_clamps = conv->activation.function == Function::clamp && !step.has_input(Conv::kGate);
  return only_clamps || conv->requantization.output.unit == 0;
}

bool supports_widened(const Step& step, const Target& target) {
  if (target.routines.bytes.widen == nullptr || !may_quantize_input(step, target)) return false;
  const WeightFormat& format = step.weights.value();
  return format.code.bits <= kMostWidenedBits && !format.code.table && format.scale.group % kUnitDepth == 0 &&
         format.shape.channels % kUnitDepth == 0;
}

double cost(const Step& step, const Target& target) {
  if (has_grid(step)) return 0;
  const BytePanels panels = panels_of(step, target);
  const ByteProductRoutines& routines = target.routines.bytes;
  const double finishing = step.weights.value().shape.channels < kUnitDepth ? 1 : 4;
  const double run = static_cast<double>(panels.steps() * routines.step_depth) / routines.speed_over_floats + finishing;
  return float_conv::cost(step, target) *
         integer_share(step, {.product = run / static_cast<double>(panels.run_length()),
                              .rounding = 6,
                              .weight = panels.is_narrow() ? 1.5 : 0});
}

PackedWeights pack(const Step& step, const Weights& weights, const Target& target, int threads) {
  WeightFormat format = weights.format;
  format.scale.dtype = packed_level_type(weights);
  return BytePanels(format, std::get<Conv>(step.op).window, target.routines).pack(weights, threads);
}

int64_t packed_bytes(const Step& step, const Target& target) { return panels_of(step, target).packed_bytes(); }

int64_t run_count(const Step& step, const Target& target) { return panels_of(step, target).runs(); }

LaunchPtr bind(const Problem& problem, const Target& target) {
  return std::make_unique<ByteConv>(problem, target, nullptr);
}

LaunchPtr bind_with_depthwise(const Problem& problem, const Problem& depthwise, const Target& target) {
  return std::make_unique<ByteConv>(problem, target, &depthwise);
}

}  // namespace nybble::cpu::byte_conv
