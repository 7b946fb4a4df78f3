#include "tasks/speech/loudness.h"

#include <algorithm>
#include <cmath>

namespace nybble::tasks {
namespace {

constexpr int64_t kFramesInSecond = 10;
// -70 dB, which is ten steps of a 16-bit sample.
constexpr float kQuietestSpeech = 3e-4f;
// Speech varies by more than this even under noise that is as loud as it is.
constexpr float kLeastVariation = 1.4f;
constexpr size_t kFewestSteadyFrames = 8;
constexpr int64_t kLongSilenceFrames = 2 * kFramesInSecond;

}  // namespace

Loudness::Loudness(std::span<const float> samples, int64_t rate) {
  const size_t size = rate / kFramesInSecond;
  for (size_t first = 0; first < samples.size() && samples.size() >= size; first += size) {
    // The last overlaps the one before, so that it is whole.
    const std::span<const float> frame = samples.subspan(std::min(first, samples.size() - size), size);
    double sum = 0;
    double squares = 0;
    double changes = 0;
    double previous = frame.front();
    for (const double sample : frame) {
      sum += sample;
      squares += sample * sample;
      changes += (sample - previous) * (sample - previous);
      previous = sample;
    }
    const auto root_mean = [&](double total) {
      return static_cast<float>(std::sqrt(std::max(total, 0.0) / static_cast<double>(size)));
    };
    frames_.push_back({root_mean(squares - sum * sum / static_cast<double>(size)), root_mean(changes)});
  }
}

std::span<const Loudness::Frame> Loudness::frames_of(Interval interval) const {
  const auto frame_at = [&](double place) {
    return frames_.begin() + static_cast<ptrdiff_t>(std::clamp(place, 0.0, static_cast<double>(frames_.size())));
  };
  return {frame_at(interval.start * kFramesInSecond),
          frame_at(std::ceil(std::max(interval.start, interval.end) * kFramesInSecond))};
}

bool Loudness::may_be_speech(Interval interval) const {
  const std::span<const Frame> frames = frames_of(interval);
  if (frames.empty() || std::ranges::max(frames, {}, &Frame::level).level < kQuietestSpeech) return false;
  const auto is_steady = [&](float Frame::* measure, float variation) {
    const auto [least, most] = std::ranges::minmax(frames, {}, measure);
    return most.*measure < variation * least.*measure;
  };
  // Loud hiss hides speech in the differences, but not in the levels.
  return frames.size() < kFewestSteadyFrames || !is_steady(&Frame::change, kLeastVariation) ||
         !is_steady(&Frame::level, kLeastVariation);
}

Loudness::Interval Loudness::trimmed(Interval interval) const {
  const std::span<const Frame> frames = frames_of(interval);
  const auto is_audible = [](const Frame& frame) { return frame.level >= kQuietestSpeech; };
  const auto seconds_of = [](int64_t silent) {
    return silent < kLongSilenceFrames ? 0 : static_cast<double>(silent - 2) / kFramesInSecond;
  };
  return {interval.start + seconds_of(std::ranges::find_if(frames, is_audible) - frames.begin()),
          interval.end - seconds_of(std::find_if(frames.rbegin(), frames.rend(), is_audible) - frames.rbegin())};
}

}  // namespace nybble::tasks
