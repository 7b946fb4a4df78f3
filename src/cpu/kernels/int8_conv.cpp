#include "cpu/kernels/coded_panels.h"
#include "cpu/kernels/conv_cost.h"
#include "cpu/kernels/geometry.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/product_loop.h"

namespace nybble::cpu::int8_conv {
namespace {

// Half of the smallest level-1 cache in use; the activations stream through the rest.
constexpr int64_t kSlabBytes = 16 << 10;

class Int8Conv final : public Launch {
 public:
  Int8Conv(const Problem& problem, const Target& target, bool tiled)
      : routines_(target.routines),
        threads_(problem.threads),
        tiled_(tiled),
        shape_(weight_shape(problem)),
        groups_(std::get<Conv>(problem.op).groups),
        panels_(problem.weights.value(), groups_, routines_),
        geometry_(std::get<Conv>(problem.op).window, problem),
        block_bytes_(int64_t{sizeof(BlockHeader)} + panels_.block_length()),
        tap_bytes_(std::ssize(panels_.spans()) * block_bytes_),
        zeros_(groups_ * tap_bytes_),
        rounding_(geometry_.input_pixels() * groups_, shape_.channels / 2, problem.threads),
        scratch_(problem.threads),
        loop_(problem, target, loop_sizes(), scratch_),
        rounded_(scratch_.add_shared<std::byte>(geometry_.input_pixels() * groups_ * tap_bytes_)),
        slab_(scratch_.add_private<std::byte>(tiled ? loop_.longest_slab() * unpacked_block_bytes() : 0)) {}

  int64_t scratch_bytes() const override { return scratch_.bytes(); }

  void run(const Arguments& arguments) const override {
    std::byte* const rounded = scratch_.get(arguments, rounded_);
    rounding_.run([&](int64_t first, int64_t count, int) {
      for (int64_t run = first; run < first + count; ++run) {
        routines_.coded.round_activations(arguments.input<float>(Conv::kX) + run * shape_.channels,
                                          panels_.spans().data(), std::ssize(panels_.spans()), panels_.format(),
                                          rounded + run * tap_bytes_);
      }
    });

    const Pixels pixels(rounded, groups_ * tap_bytes_, zeros_.data());
    const std::byte* const weights = arguments.inputs[Conv::kWeights] + panels_offset(shape_.rows);
    const auto fill_table = [&](int64_t first, int64_t rows, const std::byte** table, int) {
      geometry_.fill_table(pixels, first, rows, table);
    };
    loop_.run(arguments, scratch_, fill_table, [&](Strip& strip, int64_t panel, ProductLoop::Slab slab, int slot) {
      if (tiled_ && arguments.weights_copy != nullptr) return multiply_copy(strip, arguments.weights_copy, panel, slab);
      multiply(strip, weights + panel * panels_.panel_bytes(), slab, scratch_.get(arguments, slab_, slot));
    });
  }

  int64_t copy_bytes() const override { return tiled_ ? copy_offset(panels_.grid().panels(), 0) : 0; }

  void make_copy(const std::byte* packed, std::byte* copy) const override {
    parallel_for(threads_, panels_.grid().panels(), [&](int64_t panel, int) {
      routines_.coded.unpack(packed + panels_offset(shape_.rows) + panel * panels_.panel_bytes(), panels_.format(),
                             panels_.places().data(), std::ssize(panels_.places()), copy + copy_offset(panel, 0));
    });
  }

 private:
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
            .tiling = {.rows = geometry_.output_pixels(),
                       .panels = panels_.grid().panels(),
                       .row_bytes = tap_bytes_ * std::min<int64_t>(shape_.taps, 2),
                       .panel_bytes = panels_.panel_bytes(),
                       .cycles = shape_.depth() / 2 + 4,
                       .tile_rows = tile_rows,
                       .least_rows = 48}};
  }

  void multiply(Strip& strip, const std::byte* panel, ProductLoop::Slab slab, std::byte* buffer) const {
    const BlockPlace* const places = panels_.places().data() + slab.first;
    if (!tiled_) {
      strip.weights = panel;
      return routines_.coded.multiply_packed(strip, panels_.format(), places);
    }
    routines_.coded.unpack(panel, panels_.format(), places, slab.count, buffer);
    const int64_t end = strip.is_last_slab ? panels_.panel_bytes() : places[slab.count].codes;
    strip.weights = buffer;
    strip.upcoming = panel + end;
    strip.upcoming_bytes = end - places->codes;
    routines_.coded.multiply_unpacked(strip, panels_.format());
  }

  void multiply_copy(Strip& strip, const std::byte* copy, int64_t panel, ProductLoop::Slab slab) const {
    strip.weights = copy + copy_offset(panel, slab.first);
    strip.upcoming_bytes = slab.count * unpacked_block_bytes();
    strip.upcoming = strip.weights + strip.upcoming_bytes;
    routines_.coded.multiply_unpacked(strip, panels_.format());
  }

  const Routines& routines_;
  int threads_;
  bool tiled_;
  WeightShape shape_;
  int64_t groups_;
  CodedPanels panels_;
  Geometry geometry_;
  int64_t block_bytes_;
  int64_t tap_bytes_;  // The rounded activations of one group of one pixel.
  std::vector<std::byte> zeros_;
  Ranges rounding_;
  Scratch scratch_;
  ProductLoop loop_;
  Scratch::Shared<std::byte> rounded_;
  Scratch::Private<std::byte> slab_;
};

}  // namespace

bool suits(const WeightFormat& coded, const Target& target) {
  return target.precision != Precision::high && coded.shape.channels >= kUnitDepth;
}

bool supports(const Step& step, const Target& target) {
  return float_conv::supports_coded(step, target) && suits(step.weights.value(), target);
}

double cost(const Step& step, const Target& target) { return float_conv::cost(step, target) / 2; }

PackedWeights pack(const Step& step, const Weights& weights, const Target& target, int threads) {
  return pack_codes(weights, group_count(step.op), true, target.routines, threads);
}

// In the times that each code is unpacked. Writing a slab and reading it back costs about two more.
double streaming_cost(const Problem& problem, const Target& target) {
  return static_cast<double>(divide_up(output_rows(problem), target.routines.coded.packed_tile_rows));
}

double tiled_cost(const Problem& /*problem*/, const Target& /*target*/) { return 3; }

LaunchPtr bind_streaming(const Problem& problem, const Target& target) {
  return std::make_unique<Int8Conv>(problem, target, false);
}

LaunchPtr bind_tiled(const Problem& problem, const Target& target) {
  return std::make_unique<Int8Conv>(problem, target, true);
}

}  // namespace nybble::cpu::int8_conv
