// The discrete Fourier transform in float64, which takes n log n time at every length.
#pragma once

#include <cstdint>
#include <vector>

namespace nybble {

class FourierTransform {
 public:
  struct Complex {
    double real;
    double imaginary;
  };

  // The inverse divides by the length.
  FourierTransform(int64_t length, bool inverse);

  int64_t cycles() const;
  // How many numbers `run` needs room for.
  int64_t work_size() const { return 2 * passes_.length(); }

  // Takes the signal from the start of `work`, and gives the place in `work` of its transform. A real signal's first
  // and middle bins are exactly real.
  const Complex* run(Complex* work) const;

 private:
  // Stockham's algorithm, with a pass for each 4 in the length, and for each prime factor that is left. The latter
  // take length * factor products.
  class Passes {
   public:
    Passes(int64_t length, bool inverse);

    int64_t length() const { return length_; }
    // Both hold `length` numbers, and the result is in the one that is given back.
    Complex* run(Complex* x, Complex* spare) const;

   private:
    void join(const Complex* x, int64_t done, int64_t factor, Complex* y) const;
    void join_fours(const Complex* x, int64_t done, Complex* y) const;

    int64_t length_;
    std::vector<int64_t> factors_;
    std::vector<Complex> turns_;
  };

  Complex* convolve(Complex* work) const;

  int64_t length_;
  bool inverse_;
  // Where the length has a large prime factor, these are of a power of two, and serve `convolve`.
  Passes passes_;
  std::vector<Complex> chirp_;
  std::vector<Complex> filter_;
};

}  // namespace nybble
