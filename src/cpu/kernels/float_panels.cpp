#include "cpu/kernels/float_panels.h"

#include <cstring>

#include "base/elements.h"
#include "base/mapped_file.h"
#include "cpu/kernels/conv_epilogue.h"
#include "cpu/kernels/launch.h"
#include "cpu/kernels/transpose_square.h"

namespace nybble::cpu {
namespace {

// The usual matrix, whose rows are contiguous floats, is transposed in squares. Returns how many channels that covered.
int64_t pack_squares(const FloatSource& source, const PanelGrid::Panel& panel, int64_t stride, std::byte* target) {
  constexpr int64_t kBytes = sizeof(float);
  if (source.shape.taps != 1 || source.channel_stride != 1 || panel.columns != stride) return 0;
  const int64_t channels = source.shape.channels / 4 * 4;
  const int64_t row_bytes = source.row_stride * kBytes;
  for (int64_t n = 0; n < stride; n += 4) {
    const std::byte* rows = source.data + (panel.first + n) * row_bytes;
    for (int64_t channel = 0; channel < channels; channel += 4) {
      transpose_square(rows + channel * kBytes, row_bytes, target + (channel * stride + n) * kBytes, stride * kBytes);
    }
  }
  return channels;
}

template <class Element>
void pack_elements(const FloatSource& source, const PanelGrid::Panel& panel, int64_t stride, int64_t first_channel,
                   std::byte* target) {
  constexpr auto kBytes = static_cast<int64_t>(sizeof(Element));
  const int64_t columns = panel.columns;
  const int64_t row_bytes = source.row_stride * kBytes;
  // Channels are outermost because that is the order of a convolution's weights in most files.
  for (int64_t channel = first_channel; channel < source.shape.channels; ++channel) {
    for (int64_t tap = 0; tap < source.shape.taps; ++tap) {
      const std::byte* from =
          source.data + panel.first * row_bytes + (tap * source.tap_stride + channel * source.channel_stride) * kBytes;
      std::byte* to = target + (tap * source.shape.channels + channel) * stride * kBytes;
      if (row_bytes == kBytes) {
        std::memcpy(to, from, columns * kBytes);
      } else {
        for (int64_t n = 0; n < columns; ++n)
          store_unaligned(to + n * kBytes, load_unaligned<Element>(from + n * row_bytes));
      }
      if (stride > columns) std::memset(to + columns * kBytes, 0, (stride - columns) * kBytes);
    }
  }
}

// Every panel of a transposed matrix reads all over it, so it is packed and let go of a few channels at a time.
void pack_by_channels(const FloatSource& source, const FloatPanels& layout, std::byte* target, int threads) {
  const int64_t channel_bytes = source.channel_stride * layout.element_bytes;
  const int64_t batch = divide_up(2 * kLargestFolio, channel_bytes);
  for (int64_t first = 0; first < source.shape.channels; first += batch) {
    FloatSource part = source;
    part.data += first * channel_bytes;
    part.shape.channels = std::min(batch, source.shape.channels - first);
    Ranges(layout.grid.panels(), layout.grid.width * part.shape.channels, threads)
        .run([&](int64_t begin, int64_t count, int) {
          for (int64_t index = begin; index < begin + count; ++index) {
            const PanelGrid::Panel panel = layout.grid[index];
            pack_float_panel(part, layout, panel,
                             target + layout.offset(panel) + first * layout.stride(panel) * layout.element_bytes);
          }
        });
    release_mapped_pages({part.data, static_cast<size_t>((part.shape.channels - 1) * channel_bytes + 1)});
  }
}

}  // namespace

FloatPanels float_panels(const WeightShape& shape, DType dtype, int64_t groups, const Routines& routines) {
  return {{groups, shape.rows / groups, routines.floats.panel_width},
          shape.depth(),
          routines.lanes,
          static_cast<int64_t>(size_of(dtype))};
}

void consume_panels(const Weights& weights, const PanelGrid& grid, int threads, TaskBody pack_panel) {
  // With groups, panels do not begin at even intervals of the rows.
  if (grid.groups > 1) return parallel_for(threads, grid.panels(), pack_panel);
  weights.consume(grid.panels(), grid.width, [&](int64_t first, int64_t end) {
    parallel_for(threads, end - first, [&](int64_t task, int slot) { pack_panel(first + task, slot); });
  });
}

void pack_float_panel(const FloatSource& source, const FloatPanels& layout, const PanelGrid::Panel& panel,
                      std::byte* target) {
  if (layout.element_bytes == sizeof(float)) {
    pack_elements<uint32_t>(source, panel, layout.stride(panel),
                            pack_squares(source, panel, layout.stride(panel), target), target);
  } else {
    pack_elements<uint16_t>(source, panel, layout.stride(panel), 0, target);
  }
}

void pack_float_panels(const FloatSource& source, const FloatPanels& layout, std::byte* target, int threads) {
  Ranges(layout.grid.panels(), layout.grid.width * layout.depth, threads).run([&](int64_t first, int64_t count, int) {
    for (int64_t index = first; index < first + count; ++index) {
      const PanelGrid::Panel panel = layout.grid[index];
      pack_float_panel(source, layout, panel, target + layout.offset(panel));
    }
  });
}

PackedWeights pack_floats(const Weights& weights, const FloatPanels& layout, int threads) {
  Tensor memory = allocate_packed(weights, layout.bytes());
  const FloatSource source = FloatSource::of(weights);
  std::byte* const target = memory.mutable_data() + panels_offset(weights.format.shape.rows);
  if (source.shape.taps == 1 && source.row_stride == 1 && source.channel_stride > 1) {
    pack_by_channels(source, layout, target, threads);
  } else {
    consume_panels(weights, layout.grid, threads, [&](int64_t index, int) {
      const PanelGrid::Panel panel = layout.grid[index];
      pack_float_panel(source, layout, panel, target + layout.offset(panel));
    });
  }
  return {memory, weights.format};
}

WeightShape weight_shape(const Problem& problem) {
  const Operand& weights = problem.inputs[Conv::kWeights];
  return {weights.shape[0], weights.span_size(2, weights.shape.size()), weights.shape[1]};
}

}  // namespace nybble::cpu
