// A tile's (m + 2)^2 transformed positions are independent matrix products, which run on the float micro-kernel.
#include <array>
#include <cmath>

#include "cpu/kernels/conv_cost.h"
#include "cpu/kernels/conv_epilogue.h"
#include "cpu/kernels/geometry.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/launch.h"
#include "cpu/kernels/tiling.h"
#include "cpu/kernels/winograd_weights.h"

namespace nybble::cpu::winograd {
namespace {

constexpr int64_t kFloat = sizeof(float);
constexpr int64_t kMostPositions = 36;
// Keeps the positions of a tile, which are read and written together, out of one cache set.
constexpr int64_t kStagger = kAlignment / kFloat;
// How many output channels are multiplied before they are transformed back.
constexpr int64_t kColumnsAtOnce = 128;

// Narrow weights are transformed in rounds of some panels each, into this much scratch or as much as the input takes.
constexpr int64_t kLeastRoundBytes = 1280 << 10;

bool is_narrow(const WeightFormat& format) { return format.is_coded() || format.code.dtype != DType::float32; }

int64_t panels_per_round(const Problem& problem, int64_t tile, const Routines& routines) {
  const WeightFormat& format = problem.weights.value();
  const int64_t panels = divide_up(format.shape.rows, routines.floats.panel_width);
  if (!is_narrow(format)) return panels;
  const int64_t panel_bytes = TransformedLayout(format.shape, tile, 1, routines).floats * kFloat;
  const int64_t round_bytes = std::max(kLeastRoundBytes, problem.inputs[Conv::kX].size * kFloat);
  return divide_up(panels, divide_up(panels, std::max<int64_t>(round_bytes / panel_bytes, 1)));
}

class Winograd final : public Launch {
 public:
  Winograd(const Problem& problem, const Target& target, int64_t tile)
      : routines_(target.routines),
        transforms_(transforms_for(tile, routines_)),
        tile_(tile),
        threads_(problem.threads),
        shape_(weight_shape(problem)),
        grid_{1, shape_.rows, routines_.floats.panel_width},
        round_panels_(panels_per_round(problem, tile, routines_)),
        height_(problem.inputs[0].shape[1]),
        width_(problem.inputs[0].shape[2]),
        output_height_(problem.outputs[0].shape[1]),
        output_width_(problem.outputs[0].shape[2]),
        top_(std::get<Conv>(problem.op).window.before[0].value()),
        left_(std::get<Conv>(problem.op).window.before[1].value()),
        tiles_down_(divide_up(output_height_, tile)),
        tiles_across_(divide_up(output_width_, tile)),
        channel_stride_(round_up(shape_.channels, routines_.lanes)),
        tiling_(tiling_sizes(problem.outputs[0].shape[0]), threads_, problem.block_rows),
        column_stride_(std::min(kColumnsAtOnce, tiling_.most_panels() * grid_.width)),
        input_stride_(tiling_.most_rows() * channel_stride_ + kStagger),
        product_stride_(tiling_.most_rows() * column_stride_ + kStagger),
        epilogue_(problem, target),
        zeros_(shape_.channels),
        scratch_(threads_),
        table_(scratch_.add_private<const std::byte*>(tiling_.most_rows())),
        inputs_(scratch_.add_private<float>(positions() * input_stride_)),
        products_(scratch_.add_private<float>(positions() * product_stride_)) {
    scratch_.set_task_count(tiling_.tasks());
    if (!is_narrow(problem.weights.value())) return;
    buffer_ = scratch_.add_private<float>(narrow_.emplace(problem.weights.value(), tile, routines_).buffer_floats());
    round_weights_ = scratch_.add_shared<float>(round_layout().floats);
  }

  int64_t scratch_bytes() const override { return scratch_.bytes(); }

  void run(const Arguments& arguments) const override {
    // The first tile of the rows that each thread has transformed; its next task often wants the same.
    std::array<int64_t, kMostThreads> transformed;
    std::fill_n(transformed.begin(), threads_, -1);
    for (int64_t first = 0; first < grid_.panels(); first += round_panels_) {
      const Matrices matrices = matrices_of_round(arguments, first);
      parallel_for(threads_, tiling_.tasks(), [&](int64_t index, int slot) {
        Tiling::Task task = tiling_[index];
        if (std::exchange(transformed[slot], task.first_row) != task.first_row) transform_inputs(arguments, task, slot);
        const int64_t end_panel = std::min(first + task.end_panel, grid_.panels());
        for (task.first_panel += first; task.first_panel < end_panel; task.first_panel = task.end_panel) {
          task.end_panel = std::min(end_panel, task.first_panel + column_stride_ / grid_.width);
          multiply(arguments, matrices, task, slot);
          transform_outputs(arguments, task, slot);
        }
      });
    }
  }

  int64_t copy_bytes() const override { return narrow_ ? whole_layout(shape_, tile_, routines_).floats * kFloat : 0; }

  void make_copy(const std::byte* packed, std::byte* copy) const override {
    const TransformedLayout layout = whole_layout(shape_, tile_, routines_);
    const NarrowWeights& narrow = narrow_.value();
    parallel_for(threads_, grid_.panels(), [&](int64_t panel, int) {
      std::vector<float> buffer(narrow.buffer_floats());
      for (int64_t slab = 0; slab < narrow.slabs(); ++slab) {
        narrow.transform(packed, panel, slab, buffer.data(),
                         reinterpret_cast<float*>(copy) + panel * layout.panel_floats, layout.position_floats);
      }
    });
  }

 private:
  struct Corner {
    int64_t image;
    int64_t y;
    int64_t x;
  };

  struct Matrices {
    const float* weights;
    int64_t first_panel;
    TransformedLayout layout;
  };

  TransformedLayout round_layout() const { return {shape_, tile_, round_panels_, routines_}; }

  Matrices matrices_of_round(const Arguments& arguments, int64_t first_panel) const {
    const std::byte* const packed = arguments.inputs[Conv::kWeights];
    if (!narrow_ || arguments.weights_copy != nullptr) {
      const std::byte* const ready = narrow_ ? arguments.weights_copy : packed + panels_offset(shape_.rows);
      return {reinterpret_cast<const float*>(ready), 0, whole_layout(shape_, tile_, routines_)};
    }
    const NarrowWeights& narrow = *narrow_;
    const TransformedLayout layout = round_layout();
    float* const weights = scratch_.get(arguments, round_weights_);
    const auto threads = static_cast<int>(std::min<int64_t>(threads_, tiling_.tasks()));  // As many as have scratch.
    const int64_t panels = std::min(round_panels_, grid_.panels() - first_panel);
    parallel_for(threads, panels * narrow.slabs(), [&](int64_t task, int slot) {
      const int64_t panel = task / narrow.slabs();
      narrow.transform(packed, first_panel + panel, task % narrow.slabs(), scratch_.get(arguments, buffer_, slot),
                       weights + panel * layout.panel_floats, layout.position_floats);
    });
    return {weights, first_panel, layout};
  }

  int64_t positions() const { return positions_of(tile_); }

  Corner corner_of(int64_t tile) const {
    return {tile / tiles_across_ / tiles_down_, tile / tiles_across_ % tiles_down_ * tile_,
            tile % tiles_across_ * tile_};
  }

  Tiling::Sizes tiling_sizes(int64_t images) const {
    const int64_t width = grid_.width;
    return {.rows = images * tiles_down_ * tiles_across_,
            .panels = round_panels_,
            .row_bytes = positions() * (channel_stride_ + std::min(kColumnsAtOnce, shape_.rows)) * kFloat,
            .panel_bytes = positions() * shape_.channels * width * kFloat,
            .cycles = positions() * shape_.channels * width / routines_.lanes / 2,
            .tile_rows = routines_.floats.tile_rows,
            .least_rows = int64_t{3} * routines_.floats.tile_rows,
            .least_panels = 64 / width};
  }

  void transform_inputs(const Arguments& arguments, const Tiling::Task& task, int slot) const {
    const int64_t side = tile_ + 2;
    const Pixels pixels(arguments.inputs[Conv::kX], shape_.channels * kFloat, zeros_.data());
    std::array<const std::byte*, kMostPositions> sources;
    for (int64_t row = 0; row < task.rows; ++row) {
      const Corner corner = corner_of(task.first_row + row);
      for (int64_t i = 0, y = corner.y - top_; i < side; ++i, ++y) {
        const std::byte* line =
            y >= 0 && y < height_ ? pixels.first + (corner.image * height_ + y) * width_ * pixels.bytes : nullptr;
        fill_line(pixels, line, width_, corner.x - left_, 1, side, &sources[i * side]);
      }
      float* const transformed = scratch_.get(arguments, inputs_, slot) + row * channel_stride_;
      transforms_.transform_input(sources.data(), shape_.channels, transformed, input_stride_);
      scratch_.get(arguments, table_, slot)[row] = reinterpret_cast<const std::byte*>(transformed);
    }
  }

  void multiply(const Arguments& arguments, const Matrices& matrices, const Tiling::Task& task, int slot) const {
    const TransformedLayout& layout = matrices.layout;
    const auto panel_at = [&](int64_t position, int64_t index) {
      return reinterpret_cast<const std::byte*>(matrices.weights + position * layout.position_floats +
                                                (index - matrices.first_panel) * layout.panel_floats);
    };
    Strip strip = {.rows = task.rows,
                   .sources = {scratch_.get(arguments, table_, slot), 0},
                   .taps = 1,
                   .length = shape_.channels,
                   .upcoming_bytes = layout.panel_floats * kFloat};
    for (int64_t position = 0; position < positions(); ++position) {
      float* const products = scratch_.get(arguments, products_, slot) + position * product_stride_;
      strip.offset = position * input_stride_ * kFloat;
      for (int64_t index = task.first_panel; index < task.end_panel; ++index) {
        strip.weights = panel_at(position, index);
        strip.upcoming =
            index + 1 < task.end_panel ? panel_at(position, index + 1) : panel_at(position + 1, task.first_panel);
        strip.destination = {
            .y = products + (index - task.first_panel) * grid_.width,
            .stride = column_stride_,
            .columns = round_up(std::min(grid_.width, shape_.rows - index * grid_.width), routines_.lanes)};
        routines_.floats.multiply(strip);
      }
    }
  }

  void transform_outputs(const Arguments& arguments, const Tiling::Task& task, int slot) const {
    const int64_t column = task.first_panel * grid_.width;
    const int64_t columns = std::min(task.end_panel * grid_.width, shape_.rows) - column;
    const int64_t line_stride = output_width_ * shape_.rows;
    for (int64_t row = 0; row < task.rows; ++row) {
      const Corner corner = corner_of(task.first_row + row);
      const auto height = static_cast<int>(std::min(tile_, output_height_ - corner.y));
      const auto width = static_cast<int>(std::min(tile_, output_width_ - corner.x));
      const int64_t pixel = (corner.image * output_height_ + corner.y) * output_width_ + corner.x;
      Destination destination = epilogue_.destination(arguments, pixel, column, columns);
      transforms_.transform_output(scratch_.get(arguments, products_, slot) + row * column_stride_, product_stride_,
                                   height, width, line_stride, destination);
      for (int y = 0; y < height; ++y, destination.y += line_stride)
        epilogue_.activate(arguments, destination, width, column);
    }
  }

  const Routines& routines_;
  const WinogradRoutines& transforms_;
  int64_t tile_;
  int threads_;
  WeightShape shape_;
  PanelGrid grid_;
  int64_t round_panels_;
  int64_t height_;
  int64_t width_;
  int64_t output_height_;
  int64_t output_width_;
  int64_t top_;
  int64_t left_;
  int64_t tiles_down_;
  int64_t tiles_across_;
  int64_t channel_stride_;
  Tiling tiling_;
  int64_t column_stride_;
  int64_t input_stride_;    // Between the positions of `inputs_`, each [tiles][channel_stride_].
  int64_t product_stride_;  // Between those of `products_`, each [tiles][column_stride_].
  ConvEpilogue epilogue_;
  std::vector<float> zeros_;
  Scratch scratch_;
  Scratch::Private<const std::byte*> table_;
  Scratch::Private<float> inputs_;
  Scratch::Private<float> products_;
  // Only for narrow weights.
  std::optional<NarrowWeights> narrow_;
  Scratch::Private<float> buffer_;
  Scratch::Shared<float> round_weights_;
};

// A tile's outputs share their rounding errors, so one huge or infinite input spoils those that do not read it.
bool suits(const Step& step, const Target& target) {
  const Conv* conv = as_float32_conv(step);
  if (conv == nullptr || !step.weights || target.precision == Precision::high) return false;
  const Window& window = conv->window;
  return conv->groups == 1 && window.kernel == Shape{3, 3} && window.strides == Shape{1, 1} &&
         window.dilations == Shape{1, 1};
}

}  // namespace

bool supports(const Step& step, const Target& target) {
  return suits(step, target) && !is_narrow(step.weights.value()) && target.memory != MemoryMode::low;
}

// Whatever the memory mode, which must not change a quantised model's bits.
bool supports_narrow(const Step& step, const Target& target) {
  if (!suits(step, target)) return false;
  const WeightFormat& format = step.weights.value();
  return is_narrow(format) && format.shape.channels >= kUnitDepth && fits_coded_panels(format);
}

template <int Tile>
double cost(const Step& step, const Target& target) {
  constexpr double kPositions = (Tile + 2) * (Tile + 2);
  constexpr double kCyclesPerTransformedVector = 5;
  const WeightShape& shape = step.weights.value().shape;
  const Dims& output = step.writes[0].type.shape;
  const double tiles = std::ceil(size_or_typical(output[1]) / Tile) * std::ceil(size_or_typical(output[2]) / Tile);
  const double weights = kPositions * static_cast<double>(shape.rows * shape.channels);
  const auto vectors = static_cast<double>(divide_up(shape.channels, target.routines.lanes) +
                                           divide_up(shape.rows, target.routines.lanes));
  return float_cycles(tiles * weights, weights * kFloat, target.routines) +
         tiles * kPositions * vectors * kCyclesPerTransformedVector;
}

template <int Tile>
double narrow_cost(const Step& step, const Target& target) {
  constexpr double kShortfall = 1.25;  // Of short products, against the long ones that the rivals run.
  constexpr double kCyclesPerWrittenVector = 8;
  const WeightShape& shape = step.weights.value().shape;
  const auto vectors =
      static_cast<double>(positions_of(Tile) * shape.channels * divide_up(shape.rows, target.routines.lanes));
  return cost<Tile>(step, target) * kShortfall + vectors * kCyclesPerWrittenVector;
}

template <int Tile>
LaunchPtr bind(const Problem& problem, const Target& target) {
  return std::make_unique<Winograd>(problem, target, Tile);
}

template double cost<2>(const Step&, const Target&);
template double cost<4>(const Step&, const Target&);
template double narrow_cost<2>(const Step&, const Target&);
template double narrow_cost<4>(const Step&, const Target&);
template LaunchPtr bind<2>(const Problem&, const Target&);
template LaunchPtr bind<4>(const Problem&, const Target&);

}  // namespace nybble::cpu::winograd
