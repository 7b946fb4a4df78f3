// For Precision::low: float weights and activations, both rounded to bf16. Two neighbouring channels make a pair, and
// the panels are those of a float32 matrix of pairs.
#include "cpu/kernels/conv_cost.h"
#include "cpu/kernels/geometry.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/product_loop.h"

namespace nybble::cpu::bfloat_conv {
namespace {

constexpr int64_t kPairBytes = 4;
constexpr int64_t kSlabPairs = 128;

class BfloatConv final : public Launch {
 public:
  BfloatConv(const Problem& problem, const Target& target, bool tiled, const Problem* depthwise = nullptr)
      : routines_(target.routines.floats),
        tiled_(tiled),
        groups_(std::get<Conv>(problem.op).groups),
        shape_(weight_shape(problem)),
        panels_(pair_panels(shape_, groups_, target.routines)),
        geometry_(std::get<Conv>(problem.op).window, problem),
        zeros_(pixel_bytes()),
        narrowing_(geometry_.input_pixels(), pixel_floats() / 8, problem.threads),
        scratch_(problem.threads),
        loop_(problem, depthwise, target, loop_sizes(), scratch_) {
    if (narrows_in_tasks()) {
      own_narrowed_ = scratch_.add_private<std::byte>(loop_.most_rows() * pixel_bytes());
    } else {
      narrowed_ = scratch_.add_shared<std::byte>(geometry_.input_pixels() * pixel_bytes());
    }
  }

  int64_t scratch_bytes() const override { return scratch_.bytes(); }

  void run(const Arguments& arguments) const override {
    const auto* const x = arguments.input<float>(Conv::kX);
    const auto narrow = [this](const float* pixels, int64_t count, std::byte* narrowed) {
      routines_.narrow_to_bfloats(pixels, count * pixel_floats(), narrowed);
    };
    Pixels pixels(x, pixel_floats() * int64_t{sizeof(float)}, zeros_.data());
    if (!narrows_in_tasks()) {
      std::byte* const narrowed = scratch_.get(arguments, narrowed_);
      narrowing_.run([&](int64_t first, int64_t count, int) {
        narrow(x + first * pixel_floats(), count, narrowed + first * pixel_bytes());
      });
      pixels = Pixels(narrowed, pixel_bytes(), zeros_.data());
    }
    const auto fill_table = [&](int64_t first, int64_t rows, const std::byte** table, int slot) {
      geometry_.fill_table(pixels, first, rows, table);
      if (narrows_in_tasks())
        convert_listed(pixels, {table, table + rows}, scratch_.get(arguments, own_narrowed_, slot), pixel_bytes(),
                       narrow);
    };
    const std::byte* const weights = arguments.inputs[Conv::kWeights] + panels_offset(shape_.rows);
    loop_.run(arguments, scratch_, fill_table, [&](Strip& strip, int64_t index, ProductLoop::Slab slab, int) {
      panels_.point_at_slab(strip, weights, panels_.grid[index], slab.first, tiled_ || strip.rows > 1 ? slab.count : 0);
      routines_.multiply_pairs(strip);
    });
  }

 private:
  int64_t pixel_floats() const { return groups_ * shape_.channels; }
  int64_t pixel_bytes() const { return pixel_floats() / 2 * kPairBytes; }
  bool narrows_in_tasks() const { return shape_.taps == 1 && loop_.gives_rows_to_one_task(); }

  ProductLoop::Sizes loop_sizes() const {
    const int64_t pairs = shape_.channels / 2;
    return {.grid = panels_.grid,
            .taps = shape_.taps,
            .steps = pairs,
            .step_bytes = kPairBytes,
            .most_slab_steps = tiled_ ? kSlabPairs : panels_.depth,
            .streams = !tiled_ && groups_ == 1 && geometry_.output_pixels() == 1 ? kMostStreams : 1,
            .tiling = panels_.tiling(geometry_.output_pixels(), pairs * kPairBytes * std::min<int64_t>(shape_.taps, 2),
                                     routines_.tile_rows, tiled_),
            .zeros = zeros_.data()};
  }

  const FloatRoutines& routines_;
  bool tiled_;
  int64_t groups_;
  WeightShape shape_;
  FloatPanels panels_;
  Geometry geometry_;
  std::vector<std::byte> zeros_;
  Ranges narrowing_;
  Scratch scratch_;
  ProductLoop loop_;
  Scratch::Shared<std::byte> narrowed_;
  Scratch::Private<std::byte> own_narrowed_;
};

}  // namespace

FloatPanels pair_panels(const WeightShape& shape, int64_t groups, const Routines& routines) {
  return float_panels({shape.rows, shape.taps, shape.channels / 2}, DType::float32, groups, routines);
}

bool takes_weights_of(const Step& step, const Target& target) {
  constexpr int64_t kFewestChannels = 16;
  return target.precision == Precision::low && target.routines.floats.multiply_pairs != nullptr && step.weights &&
         !step.weights->is_coded() && step.weights->shape.channels >= kFewestChannels &&
         step.weights->shape.channels % 2 == 0;
}

bool supports(const Step& step, const Target& target) {
  return as_float32_conv(step) != nullptr && takes_weights_of(step, target);
}

double cost(const Step& step, const Target& target) { return float_conv::cost(step, target) / 2; }

// The format keeps the stored type, on which the choice among methods depends.
PackedWeights pack(const Step& step, const Weights& weights, const Target& target, int threads) {
  const FloatPanels layout = pair_panels(weights.format.shape, group_count(step.op), target.routines);
  Tensor memory = allocate_packed(weights, layout.bytes());
  std::byte* const panels = memory.mutable_data() + panels_offset(weights.format.shape.rows);
  consume_panels(weights, layout.grid, threads, [&](int64_t index, int) {
    const PanelGrid::Panel panel = layout.grid[index];
    std::vector<float> row(2 * layout.depth);
    std::vector<std::byte> pairs(panel.columns * layout.depth * kPairBytes);
    for (int64_t column = 0; column < panel.columns; ++column) {
      weights.read_row(panel.first + column, row);
      target.routines.floats.narrow_to_bfloats(row.data(), std::ssize(row), &pairs[column * layout.depth * kPairBytes]);
    }
    target.routines.rows.copy(kPairBytes, {layout.depth, panel.columns, 1, layout.depth, layout.stride(panel), 1},
                              pairs.data(), panels + layout.offset(panel));
  });
  return {memory, weights.format};
}

int64_t packed_bytes(const Step& step, const Target& target) {
  const WeightShape& shape = step.weights.value().shape;
  return panels_offset(shape.rows) + pair_panels(shape, group_count(step.op), target.routines).bytes();
}

LaunchPtr bind_streaming(const Problem& problem, const Target& target) {
  return std::make_unique<BfloatConv>(problem, target, false);
}

LaunchPtr bind_tiled(const Problem& problem, const Target& target) {
  return std::make_unique<BfloatConv>(problem, target, true);
}

LaunchPtr bind_with_depthwise(const Problem& problem, const Problem& depthwise, const Target& target) {
  return std::make_unique<BfloatConv>(problem, target, true, &depthwise);
}

}  // namespace nybble::cpu::bfloat_conv
