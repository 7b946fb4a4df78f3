// Fourier transforms and noise.
#include <complex>
#include <numbers>
#include <vector>

#include "base/fourier.h"
#include "ir/random.h"
#include "reference/operations.h"

namespace nybble::reference {
namespace {

// Plain sums take quadratic time. They check the fast transform, which then folds the constants that are too long for
// them.
constexpr int64_t kLongestSummedSignal = 512;

void transform_quickly(const Fourier& op, const Call& call) {
  const Input& x = call.inputs[0];
  const int64_t length = x.shape[1];
  const FourierTransform transform(length, op.inverse);
  std::vector<FourierTransform::Complex> work(transform.work_size());
  for (int64_t first = 0; first < x.size; first += 2 * length) {
    for (int64_t n = 0; n < length; ++n) work[n] = {x.real(first + 2 * n), x.real(first + 2 * n + 1)};
    const FourierTransform::Complex* const y = transform.run(work.data());
    for (int64_t n = 0; n < length; ++n) {
      call.outputs[0].set_real(first + 2 * n, y[n].real);
      call.outputs[0].set_real(first + 2 * n + 1, y[n].imaginary);
    }
  }
}

}  // namespace

void run(const Fourier& op, const Call& call) {
  const Input& x = call.inputs[0];
  const int64_t length = x.shape[1];
  if (length > kLongestSummedSignal) return transform_quickly(op, call);
  const double step = (op.inverse ? 2 : -2) * std::numbers::pi / static_cast<double>(length);
  for_each_position({x.shape[0], length}, [&](int64_t index, const Shape& position) {
    std::complex<double> sum;
    for (int64_t n = 0; n < length; ++n) {
      const int64_t source = 2 * (position[0] * length + n);
      const int64_t steps = n * position[1] % length;
      std::complex<double> turn = std::polar(1.0, step * static_cast<double>(steps));
      if (2 * steps == length) turn = -1;  // Exactly, so that a real signal's last bin is real.
      sum += std::complex(x.real(source), x.real(source + 1)) * turn;
    }
    if (op.inverse) sum /= static_cast<double>(length);
    call.outputs[0].set_real(2 * index, sum.real());
    call.outputs[0].set_real(2 * index + 1, sum.imag());
  });
}

void run(const Random& op, const Call& call) {
  const uint64_t seed = draw_seed(op);
  for (int64_t index = 0; index < call.outputs[0].size; ++index)
    call.outputs[0].set_real(index, uniform_at(seed, index));
}

}  // namespace nybble::reference
