#include "media/audio.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace nybble {
namespace {

// A header with a rate of 1 would make hours of a few bytes.
constexpr int64_t kLeastRate = 1000;
constexpr int64_t kMostRate = 768'000;
constexpr int64_t kMostChannels = 1024;
constexpr int64_t kSamplesAtOnce = 1 << 16;

class GivenSamples final : public SoundSource {
 public:
  explicit GivenSamples(const Samples& given) : rest_(given.values) {
    rate = given.rate;
    channels = given.channels;
    if (channels < 1 || std::ssize(rest_) % channels != 0)
      fail("{} samples are not whole frames of {} channels. Correct them.", rest_.size(), channels);
    frames = std::ssize(rest_) / channels;
  }

  int64_t read(std::span<float> samples) override {
    const size_t count = std::min(samples.size(), rest_.size());
    std::copy_n(rest_.begin(), count, samples.begin());
    rest_ = rest_.subspan(count);
    return static_cast<int64_t>(count) / channels;
  }

 private:
  std::span<const float> rest_;
};

class Downmix final : public SoundSource {
 public:
  explicit Downmix(std::unique_ptr<SoundSource> source) : source_(std::move(source)) {
    rate = source_->rate;
    channels = 1;
    frames = source_->frames;
  }

  int64_t read(std::span<float> samples) override {
    const int64_t width = source_->channels;
    interleaved_.resize(std::min<int64_t>(std::ssize(samples), kSamplesAtOnce / width) * width);
    const int64_t count = source_->read(interleaved_);
    for (int64_t frame = 0; frame < count; ++frame) {
      float sum = 0;
      for (const float sample : std::span(interleaved_).subspan(frame * width, width)) sum += sample;
      if (!std::isfinite(sum)) fail("it has a sample that is NaN or infinite. Record or convert it again.");
      samples[frame] = sum / static_cast<float>(width);
    }
    return count;
  }

 private:
  std::unique_ptr<SoundSource> source_;
  std::vector<float> interleaved_;
};

}  // namespace

Recording::Recording(const AudioInput& input) : name_("the audio") {
  if (const auto* samples = std::get_if<Samples>(&input)) {
    in_context(name_, [&] { open(std::make_unique<GivenSamples>(*samples)); });
    return;
  }
  const auto* const path = std::get_if<std::filesystem::path>(&input);
  *this = Recording(path != nullptr ? map_file(*path) : Blob{name_, std::get<std::span<const std::byte>>(input)});
}

Recording::Recording(Blob file) : name_(file.name) {
  in_context(name_, [&] { open(open_sound_file(std::move(file))); });
}

void Recording::open(std::unique_ptr<SoundSource> source) {
  if (source->rate < kLeastRate || source->rate > kMostRate)
    fail("it has {} samples a second, but from {} to {} are supported. Convert it.", source->rate, kLeastRate,
         kMostRate);
  if (source->channels > kMostChannels)
    fail("it has {} channels, but at most {} are supported. Convert it.", source->channels, kMostChannels);
  source_ = std::make_unique<Downmix>(std::move(source));
}

void Recording::set_rate(int64_t rate) {
  if (rate < kLeastRate || rate > kMostRate) fail("a model cannot take {} samples a second. Download it again.", rate);
  if (rate != source_->rate) source_ = in_context(name_, [&] { return resampled(std::move(source_), rate); });
}

double Recording::seconds() const {
  const int64_t read = first_held_ + std::ssize(held_);
  return static_cast<double>(has_ended_ ? read : std::max(read, source_->frames)) / static_cast<double>(source_->rate);
}

std::span<const float> Recording::window(int64_t first, int64_t count) {
  const int64_t passed = std::min<int64_t>(first - first_held_, std::ssize(held_));
  NYBBLE_ASSERT(passed >= 0 && (has_ended_ || passed == first - first_held_));
  held_.erase(held_.begin(), held_.begin() + passed);
  first_held_ += passed;
  int64_t filled = std::ssize(held_);
  held_.resize(std::max(filled, count));
  in_context(name_, [&] {
    while (!has_ended_ && filled < count) {
      const int64_t more = source_->read(std::span(held_).subspan(filled));
      has_ended_ = more == 0;
      filled += more;
    }
  });
  held_.resize(filled);
  return std::span(held_).first(std::min(filled, count));
}

}  // namespace nybble
