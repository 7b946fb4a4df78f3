#include "cpu/kernels/winograd_weights.h"

#include "cpu/kernels/conv_epilogue.h"
#include "cpu/kernels/kernels.h"

namespace nybble::cpu::winograd {

const WinogradRoutines& transforms_for(int64_t tile, const Routines& routines) {
  return tile == 2 ? routines.windows.winograd2 : routines.windows.winograd4;
}

// A line between positions keeps them, which are written together, out of one cache set.
TransformedLayout::TransformedLayout(const WeightShape& shape, int64_t tile, int64_t panels, const Routines& routines)
    : panel_floats(shape.channels * routines.floats.panel_width),
      position_floats(std::min(panels * panel_floats, shape.channels * round_up(shape.rows, routines.lanes)) +
                      kAlignment / int64_t{sizeof(float)}),
      floats(positions_of(tile) * position_floats) {}

TransformedLayout whole_layout(const WeightShape& shape, int64_t tile, const Routines& routines) {
  return {shape, tile, divide_up(shape.rows, routines.floats.panel_width), routines};
}

NarrowWeights::NarrowWeights(const WeightFormat& format, int64_t tile, const Routines& routines)
    : routines_(routines),
      transforms_(transforms_for(tile, routines)),
      format_(format),
      panels_(float_panels(format.shape, format.code.dtype, 1, routines)) {
  int32_t slab_channels = 32;
  if (format.is_coded()) {
    slabs_ = coded_.emplace(format, 1, routines).spans();
    slab_channels = static_cast<int32_t>(coded_->block_length());
  } else {
    const auto channels = static_cast<int32_t>(format.shape.channels);
    for (int32_t first = 0; first < channels; first += slab_channels)
      slabs_.push_back({first, std::min(slab_channels, channels - first)});
  }
  slab_floats_ = slab_channels * panels_.grid.width + kAlignment / int64_t{sizeof(float)};
}

void NarrowWeights::transform(const std::byte* packed, int64_t panel_index, int64_t slab, float* buffer,
                              float* transformed_panel, int64_t position_floats) const {
  const PanelGrid::Panel panel = panels_.grid[panel_index];
  const int64_t stride = panels_.stride(panel);
  const auto [first, count] = slabs_[slab];
  const std::byte* const weights = packed + panels_offset(format_.shape.rows);
  for (int64_t tap = 0; tap < kTaps; ++tap) {
    const int64_t depth = tap * format_.shape.channels + first;
    float* const floats = buffer + tap * slab_floats_;
    if (coded_) {
      coded_->decode(weights + panel.first / coded_->grid().width * coded_->panel_bytes(), panel.columns, depth, count,
                     floats, stride);
    } else {
      (format_.code.dtype == DType::float16 ? routines_.floats.widen_half : routines_.floats.widen_bfloat)(
          weights + panels_.offset(panel) + depth * stride * panels_.element_bytes, count * stride, floats);
    }
  }
  transforms_.transform_weights(buffer, slab_floats_, count * stride, transformed_panel + first * stride,
                                position_floats);
}

template <int Tile>
int64_t packed_bytes(const Step& step, const Target& target) {
  const WeightShape& shape = step.weights.value().shape;
  return panels_offset(shape.rows) + whole_layout(shape, Tile, target.routines).floats * int64_t{sizeof(float)};
}

template <int Tile>
PackedWeights pack(const Step& /*step*/, const Weights& weights, const Target& target, int threads) {
  const WeightShape& shape = weights.format.shape;
  const FloatPanels panels = float_panels(shape, DType::float32, 1, target.routines);
  const TransformedLayout layout = whole_layout(shape, Tile, target.routines);
  Tensor memory = allocate_packed(weights, layout.floats * int64_t{sizeof(float)});
  auto* const transformed = reinterpret_cast<float*>(memory.mutable_data() + panels_offset(shape.rows));
  parallel_for(threads, panels.grid.panels(), [&](int64_t index, int) {
    const PanelGrid::Panel panel = panels.grid[index];
    const int64_t tap_floats = shape.channels * panels.stride(panel);
    std::vector<float> taps(shape.taps * tap_floats);
    pack_float_panel(FloatSource::of(weights), panels, panel, reinterpret_cast<std::byte*>(taps.data()));
    transforms_for(Tile, target.routines)
        .transform_weights(taps.data(), tap_floats, tap_floats, transformed + index * layout.panel_floats,
                           layout.position_floats);
  });
  return {memory, weights.format};
}

template PackedWeights pack<2>(const Step&, const Weights&, const Target&, int);
template PackedWeights pack<4>(const Step&, const Weights&, const Target&, int);
template int64_t packed_bytes<2>(const Step&, const Target&);
template int64_t packed_bytes<4>(const Step&, const Target&);

}  // namespace nybble::cpu::winograd
