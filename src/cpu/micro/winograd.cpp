// Winograd's transforms, for the points 0, 1, -1 and, with 4 x 4 tiles, 2 and -2. Lanes are channels.
#include "cpu/micro/parts.h"
#include "cpu/micro/tile.h"

namespace nybble::cpu::NYBBLE_ISA {
namespace {

NYBBLE_INLINE Floats times_plus(float factor, Floats a, Floats b) { return fma(splat(factor), a, b); }

NYBBLE_INLINE void weight_line(Floats a, Floats b, Floats c, Floats (&out)[4]) {
  out[0] = a;
  out[1] = (a + c + b) * 0.5f;
  out[2] = (a + c - b) * 0.5f;
  out[3] = c;
}

NYBBLE_INLINE void weight_line(Floats a, Floats b, Floats c, Floats (&out)[6]) {
  const Floats even_for_two = times_plus(4, c, a);
  out[0] = a * 0.25f;
  out[1] = (a + c + b) * (-1.0f / 6);
  out[2] = (a + c - b) * (-1.0f / 6);
  out[3] = times_plus(2, b, even_for_two) * (1.0f / 24);
  out[4] = times_plus(-2, b, even_for_two) * (1.0f / 24);
  out[5] = c;
}

NYBBLE_INLINE void input_line(const Floats (&d)[4], Floats (&out)[4]) {
  out[0] = d[0] - d[2];
  out[1] = d[1] + d[2];
  out[2] = d[2] - d[1];
  out[3] = d[3] - d[1];
}

NYBBLE_INLINE void input_line(const Floats (&d)[6], Floats (&out)[6]) {
  const Floats even_for_one = times_plus(-4, d[2], d[4]);
  const Floats odd_for_one = times_plus(-4, d[1], d[3]);
  const Floats even_for_two = d[4] - d[2];
  const Floats odd_for_two = d[3] - d[1];
  out[0] = times_plus(4, d[0] - d[2], even_for_two);
  out[1] = even_for_one + odd_for_one;
  out[2] = even_for_one - odd_for_one;
  out[3] = times_plus(2, odd_for_two, even_for_two);
  out[4] = times_plus(-2, odd_for_two, even_for_two);
  out[5] = times_plus(-4, odd_for_two, d[5] - d[3]);
}

NYBBLE_INLINE void output_line(const Floats (&m)[4], Floats (&out)[2]) {
  out[0] = m[0] + m[1] + m[2];
  out[1] = m[1] - m[2] + m[3];
}

NYBBLE_INLINE void output_line(const Floats (&m)[6], Floats (&out)[4]) {
  const Floats sum_for_one = m[1] + m[2];
  const Floats difference_for_one = m[1] - m[2];
  const Floats sum_for_two = m[3] + m[4];
  const Floats difference_for_two = m[3] - m[4];
  out[0] = m[0] + sum_for_one + sum_for_two;
  out[1] = times_plus(2, difference_for_two, difference_for_one);
  out[2] = times_plus(4, sum_for_two, sum_for_one);
  out[3] = times_plus(8, difference_for_two, difference_for_one) + m[5];
}

template <int Tile>
void transform_weights(const float* taps, int64_t tap_stride, int64_t count, float* transformed,
                       int64_t position_stride) {
  constexpr int kSide = Tile + 2;
  for (int64_t filter = 0; filter < count; filter += kLanes) {
    const auto tap = [=](int index) { return load(taps + index * tap_stride + filter); };
    Floats columns[3][kSide];
    NYBBLE_UNROLL
    for (int x = 0; x < 3; ++x) weight_line(tap(x), tap(3 + x), tap(6 + x), columns[x]);
    float* target = transformed + filter;
    NYBBLE_UNROLL
    for (int y = 0; y < kSide; ++y) {
      Floats out[kSide];
      weight_line(columns[0][y], columns[1][y], columns[2][y], out);
      NYBBLE_UNROLL
      for (int x = 0; x < kSide; ++x, target += position_stride) store(target, out[x]);
    }
  }
}

template <int Tile>
void transform_input(const std::byte* const* pixels, int64_t channels, float* transformed, int64_t position_stride) {
  constexpr int kSide = Tile + 2;
  for_each_vector(channels, [=](int64_t channel, auto access) {
    Floats columns[kSide][kSide];
    NYBBLE_UNROLL
    for (int x = 0; x < kSide; ++x) {
      Floats line[kSide];
      NYBBLE_UNROLL
      for (int y = 0; y < kSide; ++y)
        line[y] = access.read(reinterpret_cast<const float*>(pixels[y * kSide + x]) + channel);
      input_line(line, columns[x]);
    }
    float* target = transformed + channel;
    NYBBLE_UNROLL
    for (int y = 0; y < kSide; ++y) {
      Floats line[kSide];
      Floats out[kSide];
      NYBBLE_UNROLL
      for (int x = 0; x < kSide; ++x) line[x] = columns[x][y];
      input_line(line, out);
      NYBBLE_UNROLL
      for (int x = 0; x < kSide; ++x, target += position_stride) store(target, out[x]);
    }
  });
}

template <int Tile>
void transform_output(const float* transformed, int64_t position_stride, int height, int width, int64_t row_stride,
                      const Destination& shared_destination) {
  constexpr int kSide = Tile + 2;
  const Destination destination = shared_destination;
  for (int64_t channel = 0; channel < destination.columns; channel += kLanes) {
    Floats rows[kSide][Tile];
    const float* source = transformed + channel;
    NYBBLE_UNROLL
    for (int y = 0; y < kSide; ++y) {
      Floats line[kSide];
      NYBBLE_UNROLL
      for (int x = 0; x < kSide; ++x, source += position_stride) line[x] = load(source);
      output_line(line, rows[y]);
    }
    const Epilogue<1> epilogue(destination, channel);
    for (int x = 0; x < width; ++x) {
      Floats line[kSide];
      Floats out[Tile];
      NYBBLE_UNROLL
      for (int y = 0; y < kSide; ++y) line[y] = rows[y][x];
      output_line(line, out);
      Floats column[Tile][1];
      NYBBLE_UNROLL
      for (int y = 0; y < Tile; ++y) column[y][0] = out[y];
      epilogue.write(column, x * destination.stride, row_stride, height);
    }
  }
}

}  // namespace

void add_winograd(WindowRoutines& routines) {
  routines.winograd2 = {transform_weights<2>, transform_input<2>, transform_output<2>};
  routines.winograd4 = {transform_weights<4>, transform_input<4>, transform_output<4>};
}

}  // namespace nybble::cpu::NYBBLE_ISA
