// An inverted residual block in one launch: a convolution, a depthwise layer and a pointwise one. A task takes a band
// of the image through all three, so the wide tensors between them stay in its core's cache.
#include "cpu/kernels/byte_layer.h"
#include "cpu/kernels/depthwise_bands.h"
#include "cpu/kernels/kernels.h"

namespace nybble::cpu::byte_conv {
namespace {

class InvertedResidual final : public Launch {
 public:
  InvertedResidual(const Problem& first, const Problem& depthwise, const Problem& last, const Target& target)
      : threads_(first.threads),
        scratch_(threads_),
        bands_(first, depthwise, {1, weight_shape(first).rows, target.routines.bytes.panel_width}, target, scratch_,
               true),
        expansion_(first, target.routines, bands_.most_rows(), scratch_),
        projection_(last, target.routines, bands_.most_kept_rows(), scratch_),
        expansion_epilogue_(first, target),
        projection_epilogue_(last, target) {
    scratch_.set_task_count(bands_.tasks());
  }

  int64_t scratch_bytes() const override { return scratch_.bytes(); }

  void run(const Arguments& arguments) const override {
    const float* const filters = bands_.filters(arguments, scratch_);
    parallel_for(threads_, bands_.tasks(), [&](int64_t task, int slot) {
      expand_and_filter(arguments, filters, task, slot);
      const DepthwiseBands::Kept band = bands_.kept(arguments, scratch_, task, slot);
      project(*ArgumentsWith(arguments.layer(2), Conv::kX, band.outputs), band, slot);
    });
  }

 private:
  void expand_and_filter(const Arguments& arguments, const float* filters, int64_t task, int slot) const {
    const Tiling::Task band = bands_[task];
    expansion_.inputs().forget(arguments, scratch_, slot);
    expansion_.inputs().prepare(arguments, scratch_, band.first_row, band.rows, slot);
    float* const buffer = bands_.begin_task(arguments, scratch_, task, slot);
    const PanelGrid& grid = expansion_.grid();
    for (int64_t index = 0; index < grid.panels(); ++index) {
      const PanelGrid::Panel panel = grid[index];
      const Destination to = expansion_epilogue_.into_buffer(arguments, buffer, grid.width, panel.first, panel.columns);
      expansion_.multiply(arguments, scratch_, to, index, slot);
      expansion_epilogue_.activate(arguments, to, band.rows, panel.first);
      bands_.finish_panel(arguments, scratch_, filters, task, panel, slot);
    }
  }

  void project(const Arguments& arguments, const DepthwiseBands::Kept& band, int slot) const {
    projection_.inputs().forget(arguments, scratch_, slot);
    projection_.inputs().prepare(arguments, scratch_, 0, band.rows, slot);
    for (int64_t index = 0; index < projection_.grid().panels(); ++index) {
      const PanelGrid::Panel panel = projection_.grid()[index];
      const Destination to = projection_epilogue_.destination(arguments, band.first_row, panel.first, panel.columns);
      projection_.multiply(arguments, scratch_, to, index, slot);
      projection_epilogue_.activate(arguments, to, band.rows, panel.first);
    }
  }

  int threads_;
  Scratch scratch_;
  DepthwiseBands bands_;
  ByteLayer expansion_;
  ByteLayer projection_;
  ConvEpilogue expansion_epilogue_;
  ConvEpilogue projection_epilogue_;
};

}  // namespace

LaunchPtr bind_block(const Problem& first, const Problem& depthwise, const Problem& last, const Target& target) {
  return std::make_unique<InvertedResidual>(first, depthwise, last, target);
}

}  // namespace nybble::cpu::byte_conv
