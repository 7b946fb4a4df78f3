#include <soxr.h>

#include "base/error.h"
#include "media/audio.h"

namespace nybble {
namespace {

class Resampler final : public SoundSource {
 public:
  Resampler(std::unique_ptr<SoundSource> source, int64_t wanted_rate) : source_(std::move(source)) {
    const auto from = static_cast<double>(source_->rate);
    const auto to = static_cast<double>(wanted_rate);
    rate = wanted_rate;
    channels = 1;
    frames = static_cast<int64_t>(static_cast<double>(source_->frames) * to / from);
    soxr_error_t error = nullptr;
    const soxr_runtime_spec_t one_thread = soxr_runtime_spec(1);
    soxr_.reset(soxr_create(from, to, 1, &error, nullptr, nullptr, &one_thread));
    check(error);
  }

  int64_t read(std::span<float> samples) override {
    size_t written = 0;
    do {
      if (unused_.empty() && !has_ended_) {
        unused_ = std::span(input_).first(source_->read(input_));
        has_ended_ = unused_.empty();
      }
      size_t used = 0;
      check(soxr_process(soxr_.get(), has_ended_ ? nullptr : unused_.data(), unused_.size(), &used, samples.data(),
                         samples.size(), &written));
      unused_ = unused_.subspan(used);
    } while (written == 0 && !has_ended_);
    return static_cast<int64_t>(written);
  }

 private:
  static void check(soxr_error_t error) {
    if (error != nullptr) fail("cannot resample it: {}. Convert it to 16 kHz.", error);
  }

  std::unique_ptr<SoundSource> source_;
  std::unique_ptr<soxr, decltype(&soxr_delete)> soxr_ = {nullptr, soxr_delete};
  std::vector<float> input_ = std::vector<float>(1 << 14);
  std::span<const float> unused_;
  bool has_ended_ = false;
};

}  // namespace

std::unique_ptr<SoundSource> resampled(std::unique_ptr<SoundSource> source, int64_t rate) {
  return std::make_unique<Resampler>(std::move(source), rate);
}

}  // namespace nybble
