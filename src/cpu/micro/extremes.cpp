// Where the largest or smallest float is.
#include "cpu/micro/parts.h"
#include "cpu/simd/simd.h"

namespace nybble::cpu::NYBBLE_ISA {
namespace {

constexpr int32_t kHighestRank = INT32_MAX;

// The best so far in each lane.
class Leaders {
 public:
  NYBBLE_INLINE explicit Leaders(Extreme wanted)
      : sign_(splat(wanted.is_largest ? 1 : -1)), tie_(Ints{} + (wanted.takes_last ? 1 : 0)) {}

  // Lanes that are not in `counts` have no value.
  NYBBLE_INLINE void enter(Floats values, Ints places, Ints counts = Ints{} - 1) {
    const Ints ranks = ranks_of(values);
    const Ints wins = (ranks > ranks_ - tie_) & counts;
    ranks_ = wins ? ranks : ranks_;
    places_ = wins ? places : places_;
  }

  NYBBLE_INLINE Ints places() const { return places_; }

  NYBBLE_INLINE int32_t overall_place() const {
    const auto larger = [](Ints a, Ints b) { return a > b ? a : b; };
    const Ints flip = tie_ - 1;  // Inverted, the first place is the largest.
    return (across_lanes(ranks_ == across_lanes(ranks_, larger) ? places_ ^ flip : Ints{} + INT32_MIN, larger) ^
            flip)[0];
  }

 private:
  // Integers in the order of preference. NaN is the highest, and the two zeros tie.
  NYBBLE_INLINE Ints ranks_of(Floats values) const {
    const Ints bits = as<Ints>(values * sign_ + 0.0f);
    return is_nan(values) ? Ints{} + kHighestRank : bits ^ (bits >> 31 & kHighestRank);
  }

  Floats sign_;
  Ints tie_;
  Ints ranks_ = Ints{} - kHighestRank;
  Ints places_{};
};

// Each lane takes a row of its own. Gives how many it has done.
int64_t find_in_short_runs(Extreme wanted, const float* x, int64_t rows, int32_t length, int64_t* y) {
  int64_t row = 0;
  for (; row + kLanes <= rows; row += kLanes, x += int64_t{kLanes} * length) {
    Leaders leaders(wanted);
    for (int32_t place = 0; place < length; ++place) {
      Floats values{};
      NYBBLE_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) values[lane] = x[lane * length + place];
      leaders.enter(values, Ints{} + place);
    }
    for (int lane = 0; lane < kLanes; ++lane) y[row + lane] = leaders.places()[lane];
  }
  return row;
}

void find_in_runs(Extreme wanted, const float* x, int64_t rows, int32_t length, int64_t* y) {
  constexpr int32_t kLongestShortRun = 16;
  const int64_t done = length <= kLongestShortRun ? find_in_short_runs(wanted, x, rows, length, y) : 0;
  x += done * length;
  const Ints lanes = lane_numbers(std::make_integer_sequence<int, kLanes>());
  for (int64_t row = done; row < rows; ++row, x += length) {
    Leaders leaders(wanted);
    for_each_vector(length, [&](int64_t i, auto access) {
      const Ints places = lanes + static_cast<int32_t>(i);
      leaders.enter(access.read(x + i), places, places < length);
    });
    y[row] = leaders.overall_place();
  }
}

void find_in_columns(Extreme wanted, const float* x, int32_t length, int64_t stride, int64_t count, int64_t* y) {
  for_each_vector(count, [=](int64_t i, auto access) {
    Leaders leaders(wanted);
    for (int32_t row = 0; row < length; ++row) leaders.enter(access.read(x + row * stride + i), Ints{} + row);
    for (int lane = 0; lane < smaller<int64_t>(count - i, kLanes); ++lane) y[i + lane] = leaders.places()[lane];
  });
}

}  // namespace

void add_extremes(RowRoutines& routines) {
  routines.find_in_runs = find_in_runs;
  routines.find_in_columns = find_in_columns;
}

}  // namespace nybble::cpu::NYBBLE_ISA
