// A window is taken down its columns and then across them, so the work grows with its side and not with its area. A
// line of pixels is one run of floats, so a few channels fill the vectors as well as many.
#include <algorithm>

#include "cpu/kernels/geometry.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/launch.h"

namespace nybble::cpu {
namespace {

// Keeps a piece's columns in the level-1 cache.
constexpr int64_t kPieceFloats = 4096;

// The taps of one output coordinate that lie within [low, high), as the first of them and the end.
std::pair<int64_t, int64_t> taps_within(const Geometry::Axis& axis, int64_t at, int64_t low, int64_t high) {
  const int64_t start = at * axis.stride - axis.before;
  const auto taps_before = [&](int64_t position) {
    return std::min(divide_up(std::max<int64_t>(position - start, 0), axis.dilation), axis.kernel);
  };
  return {taps_before(low), taps_before(high)};
}

class Pooling final : public Launch {
 public:
  Pooling(const Problem& problem, const Target& target)
      : routines_(target.routines),
        pool_(problem.inputs[0].dtype == DType::uint8 ? routines_.codes.max_pool : routines_.windows.pool),
        kind_(std::get<Pool>(problem.op).kind),
        channels_(problem.outputs[0].shape.back() * problem.outputs[0].element_bytes() / int64_t{sizeof(float)}),
        geometry_(std::get<Pool>(problem.op).window, problem),
        across_(geometry_.width()),
        extent_((across_.kernel - 1) * across_.dilation + 1),
        piece_pixels_(std::min(across_.output, std::max(kPieceFloats / channels_, 4 * extent_) / across_.stride + 1)),
        line_pieces_(divide_up(across_.output, piece_pixels_)),
        pieces_(geometry_.output_lines() * line_pieces_,
                (geometry_.kernel_rows() + across_.kernel) * (column_floats() / routines_.lanes + 10), problem.threads),
        scratch_(problem.threads),
        table_(scratch_.add_private<const std::byte*>(std::max(geometry_.kernel_rows(), across_.kernel))),
        columns_(scratch_.add_private<float>(column_floats())),
        unstrided_(scratch_.add_private<float>(picks_from_every_window() ? column_floats() : 0)) {
    scratch_.set_task_count(pieces_.tasks());
  }

  int64_t scratch_bytes() const override { return scratch_.bytes(); }

  void run(const Arguments& arguments) const override {
    pieces_.run([&](int64_t first, int64_t count, int slot) {
      for (int64_t piece = first; piece < first + count; ++piece) {
        const int64_t first_x = piece % line_pieces_ * piece_pixels_;
        pool_piece(arguments, piece / line_pieces_, first_x, std::min(across_.output, first_x + piece_pixels_), slot);
      }
    });
  }

 private:
  int64_t column_floats() const {
    return std::min(across_.input, (piece_pixels_ - 1) * across_.stride + extent_) * channels_;
  }
  int64_t start_of(int64_t x) const { return x * across_.stride - across_.before; }
  Combine combine() const { return kind_ == Pool::Kind::max ? Combine::max : Combine::sum; }

  // With a stride and very few channels, it is quicker to take every window and keep some.
  bool picks_from_every_window() const {
    return across_.stride > 1 && across_.stride * channels_ <= routines_.lanes / 2;
  }

  // How many taps count towards an average.
  int64_t counted_taps(const Geometry::Axis& axis, int64_t at) const {
    const bool counts_pads = kind_ == Pool::Kind::average_with_pads;
    const auto [first, end] =
        taps_within(axis, at, counts_pads ? -axis.before : 0, axis.input + (counts_pads ? axis.after : 0));
    return end - first;
  }

  // Combines the window's lines into `columns`, for the input pixels [first, end).
  void pool_down(const Arguments& arguments, int64_t line, int64_t first, int64_t end, int slot) const {
    const std::byte** const table = scratch_.get(arguments, table_, slot);
    const Pixels pixels(arguments.inputs[0], channels_ * int64_t{sizeof(float)}, nullptr);
    PoolRuns runs = {.combine = combine(), .sources = table, .count = (end - first) * channels_};
    for (int64_t kernel_row = 0; kernel_row < geometry_.kernel_rows(); ++kernel_row) {
      if (const std::byte* source = geometry_.input_line(pixels, line, kernel_row))
        table[runs.taps++] = source + first * pixels.bytes;
    }
    runs.y = scratch_.get(arguments, columns_, slot);
    pool_(runs);
  }

  void pool_piece(const Arguments& arguments, int64_t line, int64_t first_x, int64_t end_x, int slot) const {
    const int64_t first_column = std::clamp<int64_t>(start_of(first_x), 0, across_.input);
    pool_down(arguments, line, first_column, std::clamp(start_of(end_x - 1) + extent_, first_column, across_.input),
              slot);

    const int64_t lines = geometry_.height().output;
    const int64_t counted_rows = counted_taps(geometry_.axis(0), line / lines % geometry_.axis(0).output) *
                                 counted_taps(geometry_.height(), line % lines);
    const std::byte** const table = scratch_.get(arguments, table_, slot);
    const float* const columns = scratch_.get(arguments, columns_, slot);
    for (int64_t x = first_x; x < end_x;) {
      const auto [first_tap, end_tap] = taps_within(across_, x, 0, across_.input);
      // The windows that lie wholly inside the line go together.
      const bool is_inside = end_tap - first_tap == across_.kernel;
      const int64_t pixels =
          is_inside ? std::min(end_x - x, (across_.input - extent_ - start_of(x)) / across_.stride + 1) : 1;
      for (int64_t tap = first_tap; tap < end_tap; ++tap) {
        const int64_t column = start_of(x) + tap * across_.dilation - first_column;
        table[tap - first_tap] = reinterpret_cast<const std::byte*>(columns + column * channels_);
      }
      const PoolRuns runs = {
          .combine = combine(),
          .sources = table,
          .taps = end_tap - first_tap,
          .runs = pixels,
          .source_stride = across_.stride * channels_,
          .count = channels_,
          .factor = kind_ == Pool::Kind::max ? 1 : 1 / static_cast<float>(counted_rows * counted_taps(across_, x)),
          .y = arguments.output<float>() + (line * across_.output + x) * channels_};
      pool_across(runs, scratch_.get(arguments, unstrided_, slot));
      x += pixels;
    }
  }

  // `pixels` has a run for each pixel.
  void pool_across(const PoolRuns& pixels, float* unstrided) const {
    if (pixels.runs == 1 || (across_.stride > 1 && !picks_from_every_window())) return pool_(pixels);
    PoolRuns joined = pixels;
    joined.runs = 1;
    joined.count = (pixels.runs - 1) * pixels.source_stride + channels_;
    if (across_.stride == 1) return pool_(joined);
    joined.y = unstrided;
    pool_(joined);
    routines_.rows.copy(sizeof(float), {channels_, pixels.runs, 1, pixels.source_stride, 1, channels_},
                        reinterpret_cast<const std::byte*>(unstrided), reinterpret_cast<std::byte*>(pixels.y));
  }

  const Routines& routines_;
  void (*pool_)(const PoolRuns&);
  Pool::Kind kind_;
  int64_t channels_;  // Four codes count as one float.
  Geometry geometry_;
  Geometry::Axis across_;
  int64_t extent_;  // Of a window, across.
  int64_t piece_pixels_;
  int64_t line_pieces_;
  Ranges pieces_;
  Scratch scratch_;
  Scratch::Private<const std::byte*> table_;
  Scratch::Private<float> columns_;
  Scratch::Private<float> unstrided_;
};

}  // namespace

bool supports_pool(const Step& step, const Target& /*target*/) {
  const auto* pool = std::get_if<Pool>(&step.op);
  if (pool == nullptr) return false;
  const Type& x = step.reads[0].type;
  return x.dtype == DType::float32 || (x.dtype == DType::uint8 && may_take_codes(*pool, x.shape.back()));
}

LaunchPtr bind_pool(const Problem& problem, const Target& target) { return std::make_unique<Pooling>(problem, target); }

}  // namespace nybble::cpu
