#include <cstring>
#include <optional>

#include "cpu/kernels/coded_panels.h"
#include "cpu/kernels/conv_cost.h"
#include "cpu/kernels/geometry.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/product_loop.h"

namespace nybble::cpu::float_conv {
namespace {

constexpr int64_t kFloat = sizeof(float);
constexpr int64_t kSlabDepth = 256;
// With fewer channels than this, a tap is too short a run for the micro-kernel.
constexpr int64_t kShortestRun = 16;

// The taps along one row of the kernel read neighbouring pixels, and so can be one run.
int64_t taps_per_run(const Conv& conv, int64_t channels) {
  const Window& window = conv.window;
  const bool merges = channels < kShortestRun && conv.groups == 1 && window.rank() > 0 && window.dilations.back() == 1;
  return merges ? window.kernel.back() : 1;
}

// A panel is read whole or in slabs; or there are no panels, but a row of weights for each of a few outputs.
enum class Reading : uint8_t { streamed, in_slabs, by_rows };

class FloatConv final : public Launch {
 public:
  FloatConv(const Problem& problem, const Target& target, Reading reading, const Problem* depthwise = nullptr)
      : routines_(target.routines),
        threads_(problem.threads),
        tiled_(reading == Reading::in_slabs),
        by_rows_(reading == Reading::by_rows),
        groups_(std::get<Conv>(problem.op).groups),
        shape_(weight_shape(problem)),
        is_packed_(problem.weights.has_value()),
        dtype_(is_packed_ && !problem.weights->is_coded() ? problem.weights->code.dtype : DType::float32),
        panels_(float_panels(shape_, dtype_, groups_, routines_)),
        geometry_(std::get<Conv>(problem.op).window, problem),
        taps_per_run_(taps_per_run(std::get<Conv>(problem.op), shape_.channels)),
        zeros_(taps_per_run_ * groups_ * shape_.channels),
        scratch_(threads_),
        loop_(problem, depthwise, target, loop_sizes(), scratch_) {
    if (!is_packed_ && !packs_by_slab()) fresh_panels_ = scratch_.add_shared<std::byte>(panels_.bytes());
    if (taps_per_run_ > 1) patches_ = scratch_.add_private<float>(loop_.most_rows() * shape_.depth());
    if (is_packed_ && problem.weights->is_coded()) {
      coded_.emplace(*problem.weights, groups_, routines_);
      slab_ = scratch_.add_private<float>((loop_.longest_slab() + int64_t{2} * kLongestBlock) * panels_.grid.width);
    } else if (packs_by_slab() || (tiled_ && dtype_ != DType::float32)) {
      slab_ = scratch_.add_private<float>(loop_.longest_slab() * panels_.grid.width);
    }
  }

  int64_t scratch_bytes() const override { return scratch_.bytes(); }

  void run(const Arguments& arguments) const override {
    const std::byte* weights = arguments.inputs[Conv::kWeights];
    if (is_packed_) {
      weights += panels_offset(shape_.rows);
    } else if (!packs_by_slab()) {
      pack_float_panels(FloatSource::dense(weights, shape_), panels_, scratch_.get(arguments, fresh_panels_), threads_);
      weights = scratch_.get(arguments, fresh_panels_);
    }
    const Pixels pixels(arguments.inputs[Conv::kX], groups_ * shape_.channels * kFloat, zeros_.data());
    const auto fill_table = [&](int64_t first, int64_t rows, const std::byte** table, int slot) {
      if (taps_per_run_ == 1) return geometry_.fill_table(pixels, first, rows, table);
      fill_runs(pixels, first, rows, table, reinterpret_cast<std::byte*>(scratch_.get(arguments, patches_, slot)));
    };
    loop_.run(arguments, scratch_, fill_table, [&](Strip& strip, int64_t panel, ProductLoop::Slab slab, int slot) {
      if (by_rows_) {
        strip.weights = weights;
        return routines_.floats.multiply_few_outputs(strip);
      }
      float* const buffer = scratch_.get(arguments, slab_, slot);
      if (arguments.weights_copy != nullptr)
        return multiply_floats(strip, arguments.weights_copy, panels_.grid[panel], slab, buffer);
      if (coded_) {
        strip.weights = decode(weights, panels_.grid[panel], slab, buffer);
        return routines_.floats.multiply(strip);
      }
      if (packs_by_slab()) return multiply_fresh(strip, weights, panels_.grid[panel], slab, buffer);
      multiply_floats(strip, weights, panels_.grid[panel], slab, buffer);
    });
  }

  int64_t copy_bytes() const override { return coded_ ? panels_.bytes() : 0; }

  void make_copy(const std::byte* packed, std::byte* copy) const override {
    parallel_for(threads_, panels_.grid.panels(), [&](int64_t index, int) {
      const PanelGrid::Panel panel = panels_.grid[index];
      std::vector<float> buffer((shape_.depth() + int64_t{2} * kLongestBlock) * panels_.grid.width);
      const std::byte* const decoded =
          decode(packed + panels_offset(shape_.rows), panel, {0, shape_.depth()}, buffer.data());
      std::memcpy(copy + panels_.offset(panel), decoded, shape_.depth() * panels_.stride(panel) * kFloat);
    });
  }

 private:
  // A matrix that arrives at run time is packed into the cache as it is used. With taps, it is packed whole beforehand.
  bool packs_by_slab() const { return !is_packed_ && shape_.taps == 1; }

  bool takes_streams() const {
    return !tiled_ && !by_rows_ && is_packed_ && groups_ == 1 && geometry_.output_pixels() == 1;
  }

  ProductLoop::Sizes loop_sizes() const {
    // Neighbouring rows share most of their taps.
    const int64_t row_bytes = shape_.channels * kFloat * std::min<int64_t>(shape_.taps, 2);
    return {.grid = panels_.grid,
            .taps = shape_.taps / taps_per_run_,
            .steps = shape_.channels * taps_per_run_,
            .step_bytes = kFloat,
            .most_slab_steps = tiled_ || packs_by_slab() ? kSlabDepth : std::max<int64_t>(shape_.depth(), 1),
            .streams = takes_streams() ? kMostStreams : 1,
            .tiling = panels_.tiling(geometry_.output_pixels(), row_bytes, routines_.floats.tile_rows, tiled_),
            .zeros = zeros_.data()};
  }

  // A run that crosses the edge of the image is copied, with its padding, into `patches`.
  const std::byte* patched_run(const Pixels& pixels, const std::byte* line, int64_t x, std::byte*& patches) const {
    const Geometry::Axis& across = geometry_.width();
    const int64_t begin = std::max<int64_t>(x, 0);
    const int64_t end = std::min(x + across.kernel, across.input);
    if (begin >= end) return pixels.padding;
    const int64_t run_bytes = across.kernel * pixels.bytes;
    std::memset(patches, 0, run_bytes);
    std::memcpy(patches + (begin - x) * pixels.bytes, line + begin * pixels.bytes, (end - begin) * pixels.bytes);
    return std::exchange(patches, patches + run_bytes);
  }

  void fill_runs(const Pixels& pixels, int64_t first, int64_t rows, const std::byte** table, std::byte* patches) const {
    const Geometry::Axis& across = geometry_.width();
    geometry_.for_each_line(first, rows, [&](int64_t output_line, int64_t first_x, int64_t length, int64_t done) {
      for (int64_t kernel_row = 0; kernel_row < geometry_.kernel_rows(); ++kernel_row) {
        const std::byte* line = geometry_.input_line(pixels, output_line, kernel_row);
        const std::byte** entries = table + kernel_row * rows + done;
        const int64_t x = first_x * across.stride - across.before;
        // Those that lie wholly inside the line. The others are at its ends.
        fill_line(pixels, line, across.input - across.kernel + 1, x, across.stride, length, entries);
        if (line == nullptr) continue;
        const auto patch = [&](int64_t i) { entries[i] = patched_run(pixels, line, x + i * across.stride, patches); };
        int64_t left = 0;
        for (; left < length && x + left * across.stride < 0; ++left) patch(left);
        for (int64_t i = length - 1; i >= left && x + i * across.stride + across.kernel > across.input; --i) patch(i);
      }
    });
  }

  void multiply_floats(Strip& strip, const std::byte* weights, const PanelGrid::Panel& panel, ProductLoop::Slab slab,
                       float* buffer) const {
    const FloatRoutines& floats = routines_.floats;
    const int64_t stride = panels_.stride(panel);
    panels_.point_at_slab(strip, weights, panel, slab.first, tiled_ || strip.rows > 1 ? slab.count : 0);
    if (dtype_ == DType::float32) return floats.multiply(strip);
    const bool is_half = dtype_ == DType::float16;
    if (!tiled_) return (is_half ? floats.multiply_half : floats.multiply_bfloat)(strip);
    (is_half ? floats.widen_half : floats.widen_bfloat)(strip.weights, slab.count * stride, buffer);
    strip.weights = reinterpret_cast<const std::byte*>(buffer);
    floats.multiply(strip);
  }

  void multiply_fresh(Strip& strip, const std::byte* weights, const PanelGrid::Panel& panel, ProductLoop::Slab slab,
                      float* buffer) const {
    FloatSource source = FloatSource::dense(weights + slab.first * kFloat, shape_);
    source.shape.channels = slab.count;
    pack_float_panel(source, panels_, panel, reinterpret_cast<std::byte*>(buffer));
    strip.weights = reinterpret_cast<const std::byte*>(buffer);
    routines_.floats.multiply(strip);
  }

  // Returns where in `buffer` the slab begins.
  const std::byte* decode(const std::byte* weights, const PanelGrid::Panel& panel, ProductLoop::Slab slab,
                          float* buffer) const {
    const CodedPanels& coded = coded_.value();
    const int64_t first_coded_panel =
        panel.group * coded.grid().panels_per_group() + panel.first_in_group / coded.grid().width;
    const int64_t stride = panels_.stride(panel);
    float* const decoded = buffer + kLongestBlock * stride;
    coded.decode(weights + first_coded_panel * coded.panel_bytes(), panel.columns, slab.first, slab.count, decoded,
                 stride);
    return reinterpret_cast<const std::byte*>(decoded);
  }

  const Routines& routines_;
  int threads_;
  bool tiled_;
  bool by_rows_;
  int64_t groups_;
  WeightShape shape_;
  bool is_packed_;
  DType dtype_;  // Of float panels.
  FloatPanels panels_;
  std::optional<CodedPanels> coded_;
  Geometry geometry_;
  int64_t taps_per_run_;
  std::vector<float> zeros_;
  Scratch scratch_;
  ProductLoop loop_;
  Scratch::Shared<std::byte> fresh_panels_;
  Scratch::Private<float> patches_;
  Scratch::Private<float> slab_;
};

}  // namespace

bool supports_floats(const Step& step, const Target& /*target*/) {
  return as_float32_conv(step) != nullptr && (!step.weights || !step.weights->is_coded());
}

bool supports_coded(const Step& step, const Target& /*target*/) {
  return as_float32_conv(step) != nullptr && step.weights && step.weights->is_coded() &&
         fits_coded_panels(*step.weights);
}

double cost(const Step& step, const Target& target) {
  const double weights = step.weights ? static_cast<double>(step.weights->shape.size()) : 0;
  return float_cycles(products_per_image(step), weights * kFloat, target.routines);
}

PackedWeights pack(const Step& step, const Weights& weights, const Target& target, int threads) {
  const int64_t groups = group_count(step.op);
  if (weights.format.is_coded()) return pack_codes(weights, groups, false, target.routines, threads);
  return pack_floats(weights, float_panels(weights.format.shape, weights.format.code.dtype, groups, target.routines),
                     threads);
}

int64_t packed_bytes(const Step& step, const Target& target) {
  const WeightFormat& format = step.weights.value();
  const int64_t groups = group_count(step.op);
  return panels_offset(format.shape.rows) +
         (format.is_coded() ? CodedPanels(format, groups, target.routines).bytes()
                            : float_panels(format.shape, format.code.dtype, groups, target.routines).bytes());
}

// In passes over the weights: one for each tile of rows, or one to fetch a slab and cheaper ones from the cache.
double streaming_cost(const Problem& problem, const Target& target) {
  return static_cast<double>(divide_up(output_rows(problem), target.routines.floats.tile_rows));
}

double tiled_cost(const Problem& problem, const Target& target) { return 1 + streaming_cost(problem, target) / 4; }

LaunchPtr bind_streaming(const Problem& problem, const Target& target) {
  return std::make_unique<FloatConv>(problem, target, Reading::streamed);
}

LaunchPtr bind_tiled(const Problem& problem, const Target& target) {
  return std::make_unique<FloatConv>(problem, target, Reading::in_slabs);
}

LaunchPtr bind_with_depthwise(const Problem& problem, const Problem& depthwise, const Target& target) {
  return std::make_unique<FloatConv>(problem, target, Reading::in_slabs, &depthwise);
}

bool can_pack_rows(const Step& step) {
  const Conv* conv = as_float32_conv(step);
  return conv != nullptr && conv->groups == 1 && conv->window.rank() > 0 && step.weights && !step.weights->is_coded() &&
         step.weights->code.dtype == DType::float32;
}

bool supports_few_outputs(const Step& step, const Target& target) {
  if (!can_pack_rows(step)) return false;
  const WeightShape& shape = step.weights.value().shape;
  const int64_t run = shape.channels * taps_per_run(std::get<Conv>(step.op), shape.channels);
  return shape.rows <= target.routines.lanes / kLanesForEachFewOutput && run > 2 * shape.rows;
}

// The others' costs take no account of idle lanes.
double few_outputs_cost(const Step& step, const Target& target) {
  const WeightShape& shape = step.weights.value().shape;
  const int64_t run = shape.channels * taps_per_run(std::get<Conv>(step.op), shape.channels);
  const int64_t lanes = target.routines.lanes;
  // Each product has a load of its own, and a run's last vector is masked.
  const double share = 2.0 * static_cast<double>(shape.rows * round_up(run, lanes)) / static_cast<double>(run * lanes);
  return cost(step, target) * std::min(share, 0.9);
}

PackedWeights pack_rows(const Step& /*step*/, const Weights& weights, const Target& /*target*/, int /*threads*/) {
  const WeightShape& shape = weights.format.shape;
  Tensor memory = allocate_packed(weights, shape.size() * kFloat);
  auto* const rows = reinterpret_cast<float*>(memory.mutable_data() + panels_offset(shape.rows));
  for (int64_t row = 0; row < shape.rows; ++row)
    weights.read_row(row, std::span(rows + row * shape.depth(), shape.depth()));
  return {memory, weights.format};
}

int64_t bytes_of_rows(const Step& step, const Target& /*target*/) {
  const WeightShape& shape = step.weights.value().shape;
  return panels_offset(shape.rows) + shape.size() * kFloat;
}

LaunchPtr bind_few_outputs(const Problem& problem, const Target& target) {
  return std::make_unique<FloatConv>(problem, target, Reading::by_rows);
}

}  // namespace nybble::cpu::float_conv
