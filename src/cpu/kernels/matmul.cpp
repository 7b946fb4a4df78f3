// Batched products of two activations. Each panel of b is packed just before it is used, unless the rows are few.
#include "cpu/kernels/float_panels.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/launch.h"
#include "cpu/kernels/matmul_batches.h"
#include "cpu/kernels/tiling.h"

namespace nybble::cpu {
namespace {

constexpr int64_t kFloat = sizeof(float);
constexpr int64_t kSlabDepth = 256;

class BatchedMatMul final : public Launch {
 public:
  BatchedMatMul(const Problem& problem, const Target& target)
      : routines_(target.routines),
        batches_(problem),
        rows_(problem.outputs[0].shape.end()[-2]),
        columns_(problem.outputs[0].shape.back()),
        depth_(problem.inputs[0].shape.back()),
        grid_{1, columns_, routines_.floats.panel_width},
        threads_(batches_.count() * rows_ * columns_ < kLeastTaskCycles * routines_.lanes * 4 / (depth_ + 1)
                     ? 1
                     : problem.threads),
        tiling_(tiling_sizes(), batches_.count() >= int64_t{4} * threads_ ? 1 : threads_),
        scratch_(threads_),
        table_(scratch_.add_private<const std::byte*>(tiling_.most_rows())),
        slab_(scratch_.add_private<std::byte>(std::min(depth_, kSlabDepth) * grid_.width * kFloat)),
        partial_(scratch_.add_private<float>(tiling_.most_rows() * grid_.width)) {
    scratch_.set_task_count(batches_.count() * tiling_.tasks());
  }

  int64_t scratch_bytes() const override { return scratch_.bytes(); }

  void run(const Arguments& arguments) const override {
    parallel_for(threads_, batches_.count() * tiling_.tasks(), [&](int64_t index, int slot) {
      run_task(arguments, index / tiling_.tasks(), tiling_[index % tiling_.tasks()], slot);
    });
  }

 private:
  Tiling::Sizes tiling_sizes() const {
    return {.rows = rows_,
            .panels = grid_.panels(),
            .row_bytes = depth_ * kFloat,
            .panel_bytes = depth_ * grid_.width * kFloat,
            .cycles = (depth_ + 4) * grid_.width / routines_.lanes / 2,
            .tile_rows = routines_.floats.tile_rows,
            .least_rows = 48};
  }

  void run_task(const Arguments& arguments, int64_t batch, const Tiling::Task& task, int slot) const {
    const auto [a_offset, b_offset] = batches_.offsets(batch);
    const std::byte* const a = arguments.inputs[0] + a_offset * kFloat;
    const std::byte* const b = arguments.inputs[1] + b_offset * kFloat;
    const std::byte** const table = scratch_.get(arguments, table_, slot);
    for (int64_t row = 0; row < task.rows; ++row) table[row] = a + (task.first_row + row) * depth_ * kFloat;
    std::byte* const slab = scratch_.get(arguments, slab_, slot);
    float* const y = arguments.output<float>() + (batch * rows_ + task.first_row) * columns_;

    Strip strip = {.rows = task.rows,
                   .sources = {table, 0},
                   .taps = 1,
                   .weights = slab,
                   .partial = scratch_.get(arguments, partial_, slot)};
    for (int64_t index = task.first_panel; index < task.end_panel; ++index) {
      const PanelGrid::Panel panel = grid_[index];
      strip.destination = {.y = y + panel.first, .stride = columns_, .columns = panel.columns};
      for (int64_t k = 0; k == 0 || k < depth_; k += kSlabDepth) {
        strip.offset = k * kFloat;
        strip.length = std::min(kSlabDepth, depth_ - k);
        strip.is_first_slab = k == 0;
        strip.is_last_slab = k + strip.length == depth_;
        const FloatSource source = {b + k * columns_ * kFloat, {columns_, 1, strip.length}, 1, 0, columns_};
        pack_float_panel(source, {grid_, strip.length, routines_.lanes}, panel, slab);
        routines_.floats.multiply(strip);
      }
    }
  }

  const Routines& routines_;
  MatMulBatches batches_;
  int64_t rows_;
  int64_t columns_;
  int64_t depth_;
  PanelGrid grid_;
  int threads_;
  Tiling tiling_;
  Scratch scratch_;
  Scratch::Private<const std::byte*> table_;
  Scratch::Private<std::byte> slab_;
  Scratch::Private<float> partial_;
};

}  // namespace

bool has_few_rows(const Problem& problem, const Target& target) {
  const Shape& shape = problem.outputs[0].shape;
  return shape.end()[-2] <= int64_t{2} * target.routines.floats.tile_rows && shape.back() >= target.routines.lanes;
}

LaunchPtr bind_matmul_in_place(const Problem& problem, const Target& target) {
  constexpr int64_t kTaskColumns = 256;
  const MatMulBatches batches(problem);
  const int64_t rows = problem.outputs[0].shape.end()[-2];
  const int64_t columns = problem.outputs[0].shape.back();
  const int64_t depth = problem.inputs[0].shape.back();
  // The last piece takes the rest, so that none is narrower than a vector.
  const int64_t across = std::max<int64_t>(columns / kTaskColumns, 1);
  const Ranges pieces(batches.count() * across, rows * depth * columns / across / target.routines.lanes,
                      problem.threads);
  return make_launch([=, multiply = target.routines.floats.multiply_in_place](const Arguments& arguments) {
    pieces.run([&](int64_t first, int64_t count, int) {
      for (int64_t piece = first; piece < first + count; ++piece) {
        const auto [a, b] = batches.offsets(piece / across);
        const int64_t column = piece % across * kTaskColumns;
        multiply({arguments.input<float>(0) + a, depth, arguments.inputs[1] + (b + column) * kFloat, columns, depth,
                  arguments.output<float>() + piece / across * rows * columns + column, columns},
                 rows, piece % across == across - 1 ? columns - column : kTaskColumns);
      }
    });
  });
}

LaunchPtr bind_matmul(const Problem& problem, const Target& target) {
  return std::make_unique<BatchedMatMul>(problem, target);
}

}  // namespace nybble::cpu
