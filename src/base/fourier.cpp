#include "base/fourier.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

namespace nybble {
namespace {

using Complex = FourierTransform::Complex;

// std::complex's product checks each result for NaN.
Complex times(Complex a, Complex b) {
  return {a.real * b.real - a.imaginary * b.imaginary, a.real * b.imaginary + a.imaginary * b.real};
}

Complex conjugate(Complex a) { return {a.real, -a.imaginary}; }

// `step` of the `steps` that make a circle, clockwise unless `inverse`. Half a circle is exact.
Complex turn_of(int64_t step, int64_t steps, bool inverse) {
  const double angle = (inverse ? 2 : -2) * std::numbers::pi * static_cast<double>(step) / static_cast<double>(steps);
  return {std::cos(angle), 2 * step == steps ? 0 : std::sin(angle)};
}

Complex plus(Complex a, Complex b) { return {a.real + b.real, a.imaginary + b.imaginary}; }
Complex minus(Complex a, Complex b) { return {a.real - b.real, a.imaginary - b.imaginary}; }

std::vector<int64_t> factors_of(int64_t number) {
  std::vector<int64_t> factors;
  for (; number > 1 && number % 4 == 0; number /= 4) factors.push_back(4);
  for (int64_t factor = 2; number > 1; factor = factor * factor > number ? number : factor + 1) {
    for (; number % factor == 0; number /= factor) factors.push_back(factor);
  }
  return factors;
}

// In products of complex numbers.
int64_t cost_of_passes(int64_t length) {
  int64_t each = 2;
  for (const int64_t factor : factors_of(length)) each += factor == 4 ? 2 : factor;
  return length * each;
}

// The signal's own length, unless two transforms of a power of two that holds its convolution cost less.
int64_t length_of_passes(int64_t length) {
  if (length < 2) return length;
  const auto padded = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * length - 1)));
  return 2 * cost_of_passes(padded) < cost_of_passes(length) ? padded : length;
}

}  // namespace

FourierTransform::Passes::Passes(int64_t length, bool inverse)
    : length_(length), factors_(factors_of(length)), turns_(length) {
  for (int64_t step = 0; step < length; ++step) turns_[step] = turn_of(step, length, inverse);
}

Complex* FourierTransform::Passes::run(Complex* x, Complex* spare) const {
  int64_t done = 1;
  for (const int64_t factor : factors_) {
    factor == 4 ? join_fours(x, done, spare) : join(x, done, factor, spare);
    std::swap(x, spare);
    done *= factor;
  }
  return x;
}

// x[k * count + s] is bin k, of `done`, of the transform of every count-th number from s. This joins each `factor` of
// those transforms into one.
void FourierTransform::Passes::join(const Complex* x, int64_t done, int64_t factor, Complex* y) const {
  const int64_t left = length_ / done / factor;
  for (int64_t bin = 0; bin < done * factor; ++bin) {
    Complex* const sums = y + bin * left;
    const Complex* part = x + bin % done * factor * left;
    std::copy_n(part, left, sums);
    for (int64_t index = 1, step = 0; index < factor; ++index) {
      part += left;
      step += bin * left;
      if (step >= length_) step -= length_;
      const Complex turn = turns_[step];
      for (int64_t s = 0; s < left; ++s) {
        sums[s].real += part[s].real * turn.real - part[s].imaginary * turn.imaginary;
        sums[s].imaginary += part[s].real * turn.imaginary + part[s].imaginary * turn.real;
      }
    }
  }
}

// The four bins that share their terms differ only by quarter turns, which take no products.
void FourierTransform::Passes::join_fours(const Complex* x, int64_t done, Complex* y) const {
  const int64_t quarter = length_ / 4;
  const int64_t left = quarter / done;
  const double direction = turns_[quarter].imaginary;
  for (int64_t step = 0; step < quarter; step += left, x += 4 * left) {
    const Complex turns[] = {turns_[step], turns_[2 * step], turns_[3 * step]};
    for (int64_t s = 0; s < left; ++s) {
      const Complex first = x[s];
      const Complex second = times(x[left + s], turns[0]);
      const Complex third = times(x[2 * left + s], turns[1]);
      const Complex fourth = times(x[3 * left + s], turns[2]);
      const Complex odd = minus(second, fourth);
      const Complex turned_odd = {-direction * odd.imaginary, direction * odd.real};
      y[step + s] = plus(plus(first, third), plus(second, fourth));
      y[step + s + quarter] = plus(minus(first, third), turned_odd);
      y[step + s + 2 * quarter] = minus(plus(first, third), plus(second, fourth));
      y[step + s + 3 * quarter] = minus(minus(first, third), turned_odd);
    }
  }
}

FourierTransform::FourierTransform(int64_t length, bool inverse)
    : length_(length), inverse_(inverse), passes_(length_of_passes(length), inverse) {
  const int64_t padded = passes_.length();
  if (padded == length) return;
  chirp_.resize(length);
  std::vector<Complex> work(work_size());
  // The square is reduced as an integer, since a large angle would lose its last digits.
  for (int64_t k = 0, square = 0; k < length; square = (square + 2 * k + 1) % (2 * length), ++k) {
    chirp_[k] = turn_of(square, 2 * length, inverse);
    work[k] = work[(padded - k) % padded] = times(conjugate(chirp_[k]), {1 / static_cast<double>(padded), 0});
  }
  const Complex* const spectrum = passes_.run(work.data(), work.data() + padded);
  filter_.assign(spectrum, spectrum + padded);
}

int64_t FourierTransform::cycles() const { return (chirp_.empty() ? 4 : 8) * cost_of_passes(passes_.length()); }

const Complex* FourierTransform::run(Complex* work) const {
  Complex* const y = chirp_.empty() ? passes_.run(work, work + length_) : convolve(work);
  const auto divisor = static_cast<double>(length_);
  for (int64_t k = 0; inverse_ && k < length_; ++k) y[k] = {y[k].real / divisor, y[k].imaginary / divisor};
  return y;
}

// Bluestein's algorithm. Since 2jk = j^2 + k^2 - (k - j)^2, a transform is a convolution with a chirp, between two
// products with it. The way back from the convolution's spectrum is the same transform, of the conjugates.
Complex* FourierTransform::convolve(Complex* work) const {
  const int64_t padded = passes_.length();
  Complex sums[2] = {};  // Of the even and the odd places.
  for (int64_t k = 0; k < length_; ++k) {
    sums[k % 2].real += work[k].real;
    sums[k % 2].imaginary += work[k].imaginary;
    work[k] = times(work[k], chirp_[k]);
  }
  std::fill(work + length_, work + padded, Complex{});

  const Complex* const spectrum = passes_.run(work, work + padded);
  for (int64_t k = 0; k < padded; ++k) work[k] = conjugate(times(spectrum[k], filter_[k]));
  Complex* const y = passes_.run(work, work + padded);
  for (int64_t k = 0; k < length_; ++k) y[k] = times(conjugate(y[k]), chirp_[k]);

  // Roundings would move these two off the real axis, to either side, and so change their angle by a whole turn.
  y[0] = {sums[0].real + sums[1].real, sums[0].imaginary + sums[1].imaginary};
  if (length_ % 2 == 0) y[length_ / 2] = {sums[0].real - sums[1].real, sums[0].imaginary - sums[1].imaginary};
  return y;
}

}  // namespace nybble
