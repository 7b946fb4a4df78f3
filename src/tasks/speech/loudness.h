#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace nybble::tasks {

// How loud a stretch of sound is over time. Models invent text for silence, and this tells where there cannot be any.
class Loudness {
 public:
  // In seconds from the stretch's start.
  struct Interval {
    double start;
    double end;
  };

  Loudness(std::span<const float> samples, int64_t rate);

  // False if it is near to digital silence, or as steady as hiss, hum and tones are.
  bool may_be_speech(Interval interval) const;
  bool may_be_speech() const { return may_be_speech({0, 1e9}); }
  // Without a long silence at either end.
  Interval trimmed(Interval interval) const;

 private:
  struct Frame {
    float level;
    float change;  // The level of the differences between samples, in which rumble hardly shows.
  };

  std::span<const Frame> frames_of(Interval interval) const;

  std::vector<Frame> frames_;
};

}  // namespace nybble::tasks
