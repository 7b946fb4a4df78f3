#include "cpu/micro/parts.h"
#include "cpu/simd/math.h"

namespace nybble::cpu::NYBBLE_ISA {
namespace {

// As for_each_vector, for work so slight that the loop's own would show.
template <class Visit>
[[gnu::always_inline, gnu::flatten]] inline void for_each_vector_unrolled(int64_t count, Visit visit) {
  constexpr int kTogether = 4;
  int64_t done = 0;
  for (; done + kTogether * kLanes <= count; done += kTogether * kLanes) {
    NYBBLE_UNROLL
    for (int v = 0; v < kTogether; ++v) visit(done + v * kLanes, WholeVector{});
  }
  for_each_vector(count - done, [&](int64_t i, auto access) { visit(done + i, access); });
}

template <class Map>
void unary(const Runs& shared_runs, Map map) {
  const Runs runs = shared_runs;  // The compiler knows that no store changes a local copy.
  for (int64_t row = 0; row < runs.rows; ++row) {
    const float* a = runs.a + row * runs.a_stride;
    float* y = runs.y + row * runs.y_stride;
    for_each_vector_unrolled(runs.count, [=](int64_t i, auto access) { access.write(y + i, map(access.read(a + i))); });
  }
}

template <class Map>
[[gnu::noinline]] void map_plainly(const float* x, int64_t count, float* y, Map map) {
  for_each_vector(count, [=](int64_t i, auto access) { access.write(y + i, map(access.read(x + i))); });
}

// For a function that is one long chain of operations. Several rows at once give the processor others to do meanwhile.
template <class Map>
[[gnu::flatten]] void unary_chain(const Runs& shared_runs, Map map) {
  constexpr int kChains = 4;
  Runs runs = shared_runs;
  if (const int64_t part = runs.count / (kChains * kLanes) * kLanes; runs.rows == 1 && part > 0) {
    const int64_t done = kChains * part;
    map_plainly(runs.a + done, runs.count - done, runs.y + done, map);
    runs = {.rows = kChains, .count = part, .y = runs.y, .y_stride = part, .a = runs.a, .a_stride = part};
  }
  for (; runs.rows >= kChains;
       runs.rows -= kChains, runs.a += kChains * runs.a_stride, runs.y += kChains * runs.y_stride) {
    for_each_vector(runs.count, [=](int64_t i, auto access) {
      Floats values[kChains];
      NYBBLE_UNROLL
      for (int r = 0; r < kChains; ++r) values[r] = map(access.read(runs.a + r * runs.a_stride + i));
      NYBBLE_UNROLL
      for (int r = 0; r < kChains; ++r) access.write(runs.y + r * runs.y_stride + i, values[r]);
    });
  }
  for (int64_t row = 0; row < runs.rows; ++row)
    map_plainly(runs.a + row * runs.a_stride, runs.count, runs.y + row * runs.y_stride, map);
}

template <class Map>
void binary(const Runs& shared_runs, Map map) {
  const Runs runs = shared_runs;
  for (int64_t row = 0; row < runs.rows; ++row) {
    const float* a = runs.a + row * runs.a_stride;
    const float* b = runs.b + row * runs.b_stride;
    float* y = runs.y + row * runs.y_stride;
    if (runs.b_step == 0) {
      for_each_vector_unrolled(runs.count, [=, value = splat(*b)](int64_t i, auto access) {
        access.write(y + i, map(access.read(a + i), value));
      });
    } else if (runs.a_step == 0) {
      for_each_vector_unrolled(runs.count, [=, value = splat(*a)](int64_t i, auto access) {
        access.write(y + i, map(value, access.read(b + i)));
      });
    } else {
      for_each_vector_unrolled(runs.count, [=](int64_t i, auto access) {
        access.write(y + i, map(access.read(a + i), access.read(b + i)));
      });
    }
  }
}

// For the functions whose arguments can be of any size, which the C library reduces exactly.
template <class Scalar>
NYBBLE_INLINE Floats each_lane(Floats a, Floats b, Scalar scalar) {
  for (int lane = 0; lane < kLanes; ++lane) a[lane] = scalar(a[lane], b[lane]);
  return a;
}

// sin(x + QuarterTurns * pi / 2). In float64, two parts of pi keep the digits near a zero, up to a million.
template <int QuarterTurns, class Scalar>
NYBBLE_INLINE Floats wave(Floats x, Scalar of_any_size) {
  using Doubles [[gnu::vector_size(2 * kVectorBytes)]] = double;
  constexpr double kPiHigh = 0x1.921fb54p+1;
  constexpr double kPiLow = 0x1.10b4611a62633p-29;
  const auto is_small = abs(x) < 0x1p20f;
  const Ints halves = round_to_ints((is_small ? x : Floats{}) * 0.318309886f + 0.5f * QuarterTurns);
  // By way of floats, since GCC 12 crashes on the direct conversion when it does not optimise.
  const Doubles taken = __builtin_convertvector(__builtin_convertvector(halves, Floats), Doubles) - 0.5 * QuarterTurns;
  const Doubles rest = __builtin_convertvector(x, Doubles) - taken * kPiHigh - taken * kPiLow;
  const Doubles square = rest * rest;
  Doubles series = Doubles{} + 1.0 / 6227020800;
  NYBBLE_UNROLL
  for (const double coefficient : {-1.0 / 39916800, 1.0 / 362880, -1.0 / 5040, 1.0 / 120, -1.0 / 6, 1.0})
    series = series * square + coefficient;
  const auto y = as<Floats>(as<Words>(__builtin_convertvector(series * rest, Floats)) ^ as<Words>(halves) << 31);
  if (across_lanes(is_small, [](Ints a, Ints b) { return a & b; })[0] != 0) return y;
  return is_small ? y : each_lane(x, x, of_any_size);
}

[[gnu::noinline]] Floats sine(Floats x) {
  return wave<0>(x, [](float a, float) { return __builtin_sinf(a); });
}
[[gnu::noinline]] Floats cosine(Floats x) {
  return wave<1>(x, [](float a, float) { return __builtin_cosf(a); });
}
[[gnu::noinline]] Floats power(Floats x, Floats y) {
  return each_lane(x, y, [](float a, float b) { return __builtin_powf(a, b); });
}
[[gnu::noinline]] Floats remainder(Floats x, Floats y) {
  return each_lane(x, y, [](float a, float b) { return __builtin_fmodf(a, b); });
}

Floats modulo(Floats a, Floats b) {
  const Floats rest = remainder(a, b);
  return (rest != 0 && (rest < 0) != (b < 0)) ? rest + b : rest;
}

NYBBLE_INLINE Floats hard_sigmoid(Floats x, Floats slope, Floats shift) {
  return clamp(fma(x, slope, shift), Floats{}, splat(1));
}

void elementwise(const Elementwise& op, const Runs& runs) {
  const Floats alpha = splat(op.alpha);
  const Floats beta = splat(op.beta);
  switch (op.function) {
    case Function::abs: return unary(runs, [](Floats x) { return abs(x); });
    case Function::negate: return unary(runs, [](Floats x) { return -x; });
    case Function::sign: return unary(runs, [](Floats x) { return abs(x) > 0 ? with_sign_of(splat(1), x) : x; });
    case Function::floor: return unary(runs, [](Floats x) { return floor(x); });
    case Function::ceil: return unary(runs, [](Floats x) { return -floor(-x); });
    case Function::round: return unary(runs, [](Floats x) { return round(x); });
    case Function::sqrt: return unary(runs, [](Floats x) { return sqrt(x); });
    case Function::exp: return unary_chain(runs, [](Floats x) { return exp(x); });
    case Function::log: return unary_chain(runs, [](Floats x) { return log(x); });
    case Function::sin: return unary(runs, sine);
    case Function::cos: return unary(runs, cosine);
    case Function::atan: return unary_chain(runs, [](Floats x) { return atan(x); });
    case Function::tanh: return unary_chain(runs, [](Floats x) { return tanh(x); });
    case Function::erf: return unary_chain(runs, [](Floats x) { return erf(x); });
    case Function::sigmoid: return unary_chain(runs, [](Floats x) { return sigmoid(x); });
    case Function::softplus: return unary_chain(runs, [](Floats x) { return softplus(x); });
    case Function::clamp: return unary(runs, [=](Floats x) { return clamp(x, alpha, beta); });
    case Function::leaky_relu: return unary(runs, [=](Floats x) { return x < 0 ? x * alpha : x; });
    case Function::elu:
      return unary_chain(runs, [=](Floats x) { return x < 0 ? expm1_of_negative(-abs(x)) * alpha : x; });
    case Function::hard_sigmoid: return unary(runs, [=](Floats x) { return hard_sigmoid(x, alpha, beta); });
    case Function::hard_swish:
      return unary(runs, [](Floats x) { return x * hard_sigmoid(x, splat(1.0f / 6), splat(0.5f)); });
    case Function::gelu: return unary_chain(runs, [](Floats x) { return gelu(x); });
    case Function::gelu_tanh: return unary_chain(runs, [](Floats x) { return gelu_tanh(x); });
    case Function::silu: return unary_chain(runs, [](Floats x) { return x * sigmoid(x); });
    case Function::snap:
      return unary(runs, [=](Floats x) { return round(clamp(x / alpha, -beta, kLargestByte - beta)) * alpha; });
    case Function::add: return binary(runs, [](Floats a, Floats b) { return a + b; });
    case Function::subtract: return binary(runs, [](Floats a, Floats b) { return a - b; });
    case Function::multiply: return binary(runs, [](Floats a, Floats b) { return a * b; });
    case Function::divide: return binary(runs, [](Floats a, Floats b) { return a / b; });
    case Function::modulo: return binary(runs, modulo);
    case Function::remainder: return binary(runs, remainder);
    case Function::power: return binary(runs, power);
    case Function::min: return binary(runs, [](Floats a, Floats b) { return min_or_nan(a, b); });
    case Function::max: return binary(runs, [](Floats a, Floats b) { return max_or_nan(a, b); });
    case Function::prelu: return binary(runs, [](Floats x, Floats slope) { return x < 0 ? x * slope : x; });
    case Function::bit_and:
    case Function::bit_or:
    case Function::bit_xor:
    case Function::shift_left:
    case Function::shift_right:
    case Function::equal:
    case Function::less:
    case Function::less_equal:
    case Function::select: __builtin_trap();
  }
}

}  // namespace

void add_elementwise(RowRoutines& routines) { routines.elementwise = elementwise; }

}  // namespace nybble::cpu::NYBBLE_ISA
