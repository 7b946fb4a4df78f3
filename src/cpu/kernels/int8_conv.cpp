#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "cpu/kernels/coded_panels.h"
#include "cpu/kernels/conv_cost.h"
#include "cpu/kernels/geometry.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/product_loop.h"

namespace nybble::cpu::int8_conv {
namespace {

constexpr int64_t kFloat = sizeof(float);
// Half of the smallest level-1 cache in use; the activations stream through the rest.
constexpr int64_t kSlabBytes = 16 << 10;

bool has_any(OutlierLists lists, int64_t rows) {
  for (int64_t row = 0; lists.first != nullptr && row < rows; ++row) {
    if (lists.first[row * lists.stride].place != Outlier::kEnd) return true;
  }
  return false;
}

// How codes reach the registers: straight from memory, or by way of a slab.
enum class Route : uint8_t { streamed, unpacked };

class Int8Conv final : public Launch {
 public:
  Int8Conv(const Problem& problem, const Target& target, Route route, const Problem* depthwise = nullptr)
      : routines_(target.routines),
        threads_(problem.threads),
        tiled_(route != Route::streamed),
        shape_(weight_shape(problem)),
        groups_(std::get<Conv>(problem.op).groups),
        panels_(problem.weights.value(), groups_, routines_),
        has_grid_(problem.has_input(Conv::kUnit)),
        outlier_share_(
            has_grid_ || std::get<Conv>(problem.op).window.rank() > 0 || groups_ > 1 ? 0 : panels_.outlier_share()),
        geometry_(std::get<Conv>(problem.op).window, problem),
        block_bytes_(int64_t{sizeof(BlockHeader)} + panels_.block_length()),
        tap_bytes_(std::ssize(panels_.spans()) * block_bytes_),
        zeros_(pixel_bytes()),
        rounding_(geometry_.input_pixels(), groups_ * shape_.channels / 2, problem.threads),
        scratch_(problem.threads),
        loop_(problem, depthwise, target, loop_sizes(), scratch_),
        task_outliers_(scratch_.add_private<OutlierLists>(1)),
        slab_(scratch_.add_private<std::byte>(tiled_ ? loop_.longest_slab() * unpacked_block_bytes() : 0)) {
    if (rounds_in_tasks()) {
      own_rounded_ = scratch_.add_private<std::byte>(loop_.most_rows() * pixel_bytes());
      own_outliers_ = scratch_.add_private<Outlier>(loop_.most_rows() * outlier_stride());
    } else {
      rounded_ = scratch_.add_shared<std::byte>(geometry_.input_pixels() * pixel_bytes());
      outliers_ = scratch_.add_shared<Outlier>(geometry_.input_pixels() * outlier_stride());
    }
    if (!has_grid_) return;
    float_zeros_.resize(groups_ * shape_.channels);
    padding_ = scratch_.add_shared<std::byte>(pixel_bytes());
    bias_ = scratch_.add_shared<float>(shape_.rows);
  }

  int64_t scratch_bytes() const override { return scratch_.bytes(); }

  void run(const Arguments& arguments) const override {
    const CodedFormat format = format_of(arguments.inputs[Conv::kWeights]);
    has_grid_ ? multiply_on_grid(arguments, format) : multiply_all(arguments, format, zeros_.data());
  }

  int64_t copy_bytes() const override { return tiled_ ? copy_offset(panels_.grid().panels(), 0) : 0; }

  void make_copy(const std::byte* packed, std::byte* copy) const override {
    parallel_for(threads_, panels_.grid().panels(), [&](int64_t panel, int) {
      unpack(packed + panels_offset(shape_.rows) + panel * panels_.panel_bytes(), format_of(packed),
             {0, std::ssize(panels_.places())}, copy + copy_offset(panel, 0));
    });
  }

 private:
  // With a grid, each row's sum follows the panels, and then what was taken off every code.
  const float* sums_in(const std::byte* packed) const {
    return reinterpret_cast<const float*>(packed + panels_offset(shape_.rows) + panels_.bytes());
  }

  CodedFormat format_of(const std::byte* packed) const {
    CodedFormat format = panels_.format();
    if (!has_grid_) return format;
    const float lowered_by = sums_in(packed)[shape_.rows];
    format.is_full_range = true;
    format.has_low_codes = lowered_by >= 0;
    if (format.has_low_codes) format.zero -= static_cast<int>(lowered_by);
    return format;
  }

  int64_t pixel_bytes() const { return groups_ * tap_bytes_; }

  // No more than 1 / share values can each have that share, but for the error of a float sum. One more ends the list.
  int64_t outlier_stride() const { return outlier_share_ == 0 ? 0 : static_cast<int64_t>(1.25f / outlier_share_) + 1; }

  OutlierLists outlier_lists(const Arguments& arguments, int64_t first_row, int slot) const {
    if (outlier_share_ == 0) return {};
    return {rounds_in_tasks() ? scratch_.get(arguments, own_outliers_, slot)
                              : scratch_.get(arguments, outliers_) + first_row * outlier_stride(),
            outlier_stride()};
  }

  // Then the rounded rows stay in their core's cache, no thread waits for another, and a stride skips pixels.
  bool rounds_in_tasks() const { return shape_.taps == 1 && loop_.gives_rows_to_one_task(); }

  void round_pixels(const Arguments& arguments, const CodedFormat& format, const float* x, int64_t count,
                    std::byte* blocks, OutlierLists outliers = {}) const {
    const std::vector<BlockSpan>& spans = panels_.spans();
    const Rounding rounding = {x, count * groups_, spans.data(), std::ssize(spans), blocks, outliers, outlier_share_};
    if (!has_grid_) return routines_.coded.round_activations(rounding, format);
    routines_.coded.snap_activations(rounding, format, grid_of(arguments));
  }

  void round_all(const Arguments& arguments, const CodedFormat& format) const {
    rounding_.run([&](int64_t first, int64_t count, int slot) {
      round_pixels(arguments, format, arguments.input<float>(Conv::kX) + first * groups_ * shape_.channels, count,
                   scratch_.get(arguments, rounded_) + first * pixel_bytes(), outlier_lists(arguments, first, slot));
    });
  }

  // Rounds the pixels that `table` lists, and lists the rounded ones in their place. A linear layer's, which alone have
  // outliers, are one run.
  void round_listed(const Arguments& arguments, const CodedFormat& format, const Pixels& floats,
                    std::span<const std::byte*> table, std::byte* rounded, OutlierLists outliers) const {
    convert_listed(floats, table, rounded, pixel_bytes(), [&](const float* x, int64_t count, std::byte* blocks) {
      round_pixels(arguments, format, x, count, blocks, outliers);
    });
  }

  // Every activation, padding included, is short by one amount. The bias makes that up, from each row's sum.
  void multiply_on_grid(const Arguments& arguments, const CodedFormat& format) const {
    std::byte* const padding = scratch_.get(arguments, padding_);
    round_pixels(arguments, format, float_zeros_.data(), 1, padding);

    const ByteGrid grid = grid_of(arguments);
    const float shortfall = grid.unit * (128 - grid.zero);
    const float* const sums = sums_in(arguments.inputs[Conv::kWeights]);
    const auto* const given = arguments.input<float>(Conv::kBias);
    float* const bias = scratch_.get(arguments, bias_);
    for (int64_t row = 0; row < shape_.rows; ++row)
      bias[row] = shortfall * sums[row] + (given != nullptr ? given[row] : 0);

    multiply_all(*ArgumentsWith(arguments, Conv::kBias, bias), format, padding);
  }

  void multiply_all(const Arguments& arguments, const CodedFormat& format, const std::byte* padding) const {
    const bool in_tasks = rounds_in_tasks();
    if (!in_tasks) round_all(arguments, format);
    const Pixels pixels = in_tasks ? Pixels(arguments.inputs[Conv::kX], groups_ * shape_.channels * kFloat, padding)
                                   : Pixels(scratch_.get(arguments, rounded_), pixel_bytes(), padding);
    const std::byte* const weights = arguments.inputs[Conv::kWeights] + panels_offset(shape_.rows);
    const auto fill_table = [&](int64_t first, int64_t rows, const std::byte** table, int slot) {
      geometry_.fill_table(pixels, first, rows, table);
      const OutlierLists outliers = outlier_lists(arguments, first, slot);
      if (in_tasks)
        round_listed(arguments, format, pixels, {table, table + rows}, scratch_.get(arguments, own_rounded_, slot),
                     outliers);
      std::construct_at(scratch_.get(arguments, task_outliers_, slot),
                        has_any(outliers, rows) ? outliers : OutlierLists());
    };
    loop_.run(arguments, scratch_, fill_table, [&](Strip& strip, int64_t panel, ProductLoop::Slab slab, int slot) {
      const std::byte* const packed = weights + panel * panels_.panel_bytes();
      strip.outliers = {*scratch_.get(arguments, task_outliers_, slot), packed, panels_.places().data()};
      if (tiled_ && arguments.weights_copy != nullptr)
        return multiply_copy(strip, format, arguments.weights_copy, panel, slab);
      multiply(strip, format, packed, slab, scratch_.get(arguments, slab_, slot));
    });
  }

  // Byte codes, and a float scale and offset.
  int64_t unpacked_block_bytes() const {
    return panels_.grid().width * (panels_.block_length() + 2 * int64_t{sizeof(float)});
  }

  int64_t copy_offset(int64_t panel, int64_t block) const {
    return (panel * std::ssize(panels_.places()) + block) * unpacked_block_bytes();
  }

  ProductLoop::Sizes loop_sizes() const {
    const int64_t tile_rows = tiled_ ? routines_.coded.tile_rows : routines_.coded.packed_tile_rows;
    return {.grid = panels_.grid(),
            .taps = shape_.taps,
            .steps = std::ssize(panels_.spans()),
            .step_bytes = block_bytes_,
            .most_slab_steps = tiled_ ? kSlabBytes / unpacked_block_bytes() : std::ssize(panels_.places()),
            .streams = tiled_ || groups_ > 1 ? 1 : kMostStreams,
            .tiling = {.rows = geometry_.output_pixels(),
                       .panels = panels_.grid().panels(),
                       .row_bytes = tap_bytes_ * std::min<int64_t>(shape_.taps, 2),
                       .panel_bytes = panels_.panel_bytes(),
                       .cycles = shape_.depth() / 2 + 4,
                       .tile_rows = tile_rows,
                       .least_rows = 48},
            .zeros = zeros_.data()};
  }

  void unpack(const std::byte* panel, const CodedFormat& format, ProductLoop::Slab slab, std::byte* buffer) const {
    routines_.coded.unpack(panel, format, panels_.places().data() + slab.first, slab.count, buffer);
  }

  void multiply(Strip& strip, const CodedFormat& format, const std::byte* panel, ProductLoop::Slab slab,
                std::byte* buffer) const {
    const BlockPlace* const places = panels_.places().data() + slab.first;
    if (!tiled_) {
      strip.weights = panel;
      return routines_.coded.multiply_packed(strip, format, places);
    }
    unpack(panel, format, slab, buffer);
    const int64_t end = strip.is_last_slab ? panels_.panel_bytes() : places[slab.count].codes;
    strip.weights = buffer;
    strip.upcoming = panel + end;
    strip.upcoming_bytes = end - places->codes;
    routines_.coded.multiply_unpacked(strip, format);
  }

  void multiply_copy(Strip& strip, const CodedFormat& format, const std::byte* copy, int64_t panel,
                     ProductLoop::Slab slab) const {
    strip.weights = copy + copy_offset(panel, slab.first);
    strip.upcoming_bytes = slab.count * unpacked_block_bytes();
    strip.upcoming = strip.weights + strip.upcoming_bytes;
    routines_.coded.multiply_unpacked(strip, format);
  }

  const Routines& routines_;
  int threads_;
  bool tiled_;
  WeightShape shape_;
  int64_t groups_;
  CodedPanels panels_;
  bool has_grid_;
  float outlier_share_;
  Geometry geometry_;
  int64_t block_bytes_;
  int64_t tap_bytes_;  // The rounded activations of one group of one pixel.
  std::vector<std::byte> zeros_;
  Ranges rounding_;
  Scratch scratch_;
  ProductLoop loop_;
  Scratch::Private<OutlierLists> task_outliers_;  // Null if none of its rows has any.
  Scratch::Private<std::byte> slab_;
  Scratch::Shared<std::byte> rounded_;
  Scratch::Private<std::byte> own_rounded_;
  Scratch::Shared<Outlier> outliers_;
  Scratch::Private<Outlier> own_outliers_;
  // Only with a grid.
  std::vector<float> float_zeros_;
  Scratch::Shared<std::byte> padding_;
  Scratch::Shared<float> bias_;
};

// Quantisers often leave 8-bit weights a bit spare, and such codes multiply twice as fast without VNNI. This moves them
// down to start at 0 and gives by how much, or gives -1.
int lower_codes(Weights& weights) {
  if (weights.format.code.bits != 8 || weights.blocks != nullptr) return -1;
  const std::span<const uint8_t> codes = weights.data.values<uint8_t>();
  const auto [least, most] = std::ranges::minmax(codes);
  if (most - least > middle_code(8)) return -1;
  const Tensor lowered = Tensor::zeros(DType::uint8, weights.data.shape());
  std::ranges::transform(codes, lowered.mutable_values<uint8_t>().begin(),
                         [by = least](uint8_t code) { return code - by; });
  weights.data = lowered;
  return least;
}

bool suits(const WeightFormat& coded, const Target& target) {
  return target.precision != Precision::high && coded.shape.channels >= kUnitDepth && !coded.code.is_float8;
}

}  // namespace

bool may_round_input(const Step& step, const Target& target) {
  return float_conv::supports_coded(step, target) && target.precision != Precision::high &&
         (!std::get<Conv>(step.op).needs_float_input || target.precision == Precision::low);
}

bool supports(const Step& step, const Target& target) {
  return may_round_input(step, target) && suits(step.weights.value(), target);
}

bool supports_grid(const Step& step, const Target& /*target*/) {
  return has_grid(step) && !has_codes(step) && step.weights && step.weights->is_coded() &&
         fits_coded_panels(*step.weights) && step.weights->shape.channels >= kUnitDepth;
}

PackedWeights pack_with_sums(const Step& step, const Weights& weights, const Target& target, int threads) {
  const WeightShape& shape = weights.format.shape;
  std::vector<float> sums(shape.rows);
  Ranges(shape.rows, 4 * shape.depth(), threads).run([&](int64_t first, int64_t count, int) {
    std::vector<float> values(shape.depth());
    for (int64_t row = first; row < first + count; ++row) {
      weights.read_row(row, values);
      sums[row] = static_cast<float>(std::accumulate(values.begin(), values.end(), 0.0) * weights.row_factor(row));
    }
  });
  Weights lowered = weights;
  sums.push_back(static_cast<float>(lower_codes(lowered)));
  const auto bytes = static_cast<int64_t>(sums.size() * sizeof(float));
  PackedWeights packed = pack_codes(lowered, group_count(step.op), false, target.routines, threads, bytes);
  std::memcpy(packed.memory.mutable_data() + packed.memory.byte_size() - bytes, sums.data(), bytes);
  return packed;
}

int64_t bytes_with_sums(const Step& step, const Target& target) {
  return float_conv::packed_bytes(step, target) + (step.weights.value().shape.rows + 1) * int64_t{sizeof(float)};
}

double cost(const Step& step, const Target& target) {
  const WeightFormat& format = step.weights.value();
  const double speed = target.routines.coded.speed_over_floats(format.code.value_bits());
  const bool is_plain_conv = std::get<Conv>(step.op).window.rank() > 0 && group_count(step.op) == 1;
  if (!is_plain_conv) return float_conv::cost(step, target) / speed;
  const double run = static_cast<double>(std::min<int64_t>(format.shape.channels, kLongestBlock));
  return float_conv::cost(step, target) * integer_share(step, {.product = 1 / speed + 6 / run, .rounding = 15.5});
}

PackedWeights pack(const Step& step, const Weights& weights, const Target& target, int threads) {
  return pack_codes(weights, group_count(step.op), true, target.routines, threads);
}

PackedWeights pack_any(const Step& step, const Weights& weights, const Target& target, int threads) {
  const bool is_int8 = weights.format.is_coded() && suits(weights.format, target);
  return (is_int8 ? pack : float_conv::pack)(step, weights, target, threads);
}

// In the times that each code is unpacked. Writing a slab and reading it back costs about two more.
double streaming_cost(const Problem& problem, const Target& target) {
  return static_cast<double>(divide_up(output_rows(problem), target.routines.coded.packed_tile_rows));
}

double tiled_cost(const Problem& /*problem*/, const Target& /*target*/) { return 3; }

LaunchPtr bind_streaming(const Problem& problem, const Target& target) {
  return std::make_unique<Int8Conv>(problem, target, Route::streamed);
}

LaunchPtr bind_tiled(const Problem& problem, const Target& target) {
  return std::make_unique<Int8Conv>(problem, target, Route::unpacked);
}

LaunchPtr bind_with_depthwise(const Problem& problem, const Problem& depthwise, const Target& target) {
  return std::make_unique<Int8Conv>(problem, target, Route::unpacked, &depthwise);
}

}  // namespace nybble::cpu::int8_conv
