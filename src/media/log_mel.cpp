#include "media/log_mel.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/shape.h"
#include "base/thread_pool.h"

namespace nybble {
namespace {

constexpr float kLeastPower = 1e-10f;
constexpr float kKeptDecades = 8;
constexpr double kHighestHertz = 8000;

// Slaney's scale is linear up to 1 kHz, and logarithmic above.
constexpr double kKneeHertz = 1000;
constexpr double kKneeMels = 15;
double mels_per_neper() { return 27 / std::log(6.4); }

double hertz_at(double mels) {
  return mels < kKneeMels ? mels * kKneeHertz / kKneeMels
                          : kKneeHertz * std::exp((mels - kKneeMels) / mels_per_neper());
}

}  // namespace

LogMel::LogMel(const Sizes& sizes) : sizes_(sizes), transform_(sizes.window, /*inverse=*/false), bands_(sizes.bands) {
  const auto window = static_cast<double>(sizes.window);
  for (int64_t i = 0; i < sizes.window; ++i)
    taper_.push_back(0.5 - 0.5 * std::cos(2 * std::numbers::pi * static_cast<double>(i) / window));
  const double spacing =
      (kKneeMels + std::log(kHighestHertz / kKneeHertz) * mels_per_neper()) / static_cast<double>(sizes.bands + 1);
  for (int64_t index = 0; index < sizes.bands; ++index) {
    const auto corner = [&](int64_t step) { return hertz_at(static_cast<double>(index + step) * spacing); };
    const double low = corner(0);
    const double peak = corner(1);
    const double high = corner(2);
    for (int64_t bin = 0; bin <= sizes.window / 2; ++bin) {
      const double hertz = static_cast<double>(bin * sizes.rate) / window;
      if (hertz <= low) bands_[index].first = bin + 1;
      if (hertz > low && hertz < high)
        bands_[index].weights.push_back(std::min((hertz - low) / (peak - low), (high - hertz) / (high - peak)) * 2 /
                                        (high - low));
    }
  }
}

// Two frames go through each transform, as its real and its imaginary part.
void LogMel::add_frames(std::span<const float> samples, int64_t first, int64_t end, float* levels) const {
  const int64_t window = sizes_.window;
  const int64_t last = sizes_.frames * sizes_.hop - 1;
  const auto sample = [&](int64_t frame, int64_t i) -> double {
    const int64_t place =
        last - std::abs(last - std::abs(frame * sizes_.hop + i - window / 2));  // Mirrored at both ends.
    return place >= 0 && place < std::ssize(samples) ? samples[place] * taper_[i] : 0;
  };
  std::vector<FourierTransform::Complex> work(transform_.work_size());
  std::vector<double> powers(window / 2 + 1);
  for (int64_t frame = first; frame < end; frame += 2) {
    for (int64_t i = 0; i < window; ++i) work[i] = {sample(frame, i), sample(frame + 1, i)};
    const FourierTransform::Complex* const bins = transform_.run(work.data());
    for (int64_t own = frame; own < std::min(frame + 2, end); ++own) {
      const double sign = own == frame ? 1 : -1;
      for (int64_t bin = 0; bin < std::ssize(powers); ++bin) {
        const FourierTransform::Complex& mirror = bins[bin == 0 ? 0 : window - bin];
        const double real = bins[bin].real + sign * mirror.real;
        const double imaginary = bins[bin].imaginary - sign * mirror.imaginary;
        powers[bin] = (real * real + imaginary * imaginary) / 4;
      }
      for (int64_t band = 0; band < sizes_.bands; ++band) {
        double power = 0;
        int64_t bin = bands_[band].first;
        for (const double weight : bands_[band].weights) power += weight * powers[bin++];
        levels[band * sizes_.frames + own] =
            std::log10(std::max(static_cast<float>(std::min(power, 1e38)), kLeastPower));
      }
    }
  }
}

Tensor LogMel::of(std::span<const float> samples, int threads) const {
  constexpr int64_t kFramesInTask = 64;
  const Tensor spectrogram = Tensor::zeros(DType::float32, {1, sizes_.bands, sizes_.frames});
  const std::span<float> levels = spectrogram.mutable_values<float>();
  std::ranges::fill(levels, std::log10(kLeastPower));
  const int64_t heard = std::min(sizes_.frames, divide_up(std::ssize(samples) + sizes_.window, sizes_.hop));
  parallel_for(threads, divide_up(heard, kFramesInTask), [&](int64_t task, int) {
    add_frames(samples, task * kFramesInTask, std::min(heard, (task + 1) * kFramesInTask), levels.data());
  });
  const float floor = std::ranges::max(levels) - kKeptDecades;
  for (float& level : levels) level = (std::max(level, floor) + 4) / 4;
  return spectrogram;
}

}  // namespace nybble
