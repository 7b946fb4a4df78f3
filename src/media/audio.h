#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/mapped_file.h"
#include "nybble/speech.h"

namespace nybble {

// Interleaved samples, from their start to their end.
class SoundSource {
 public:
  SoundSource(const SoundSource&) = delete;
  SoundSource& operator=(const SoundSource&) = delete;
  virtual ~SoundSource() = default;

  // Gives how many frames it has read, which is 0 only at the end.
  virtual int64_t read(std::span<float> samples) = 0;

  int64_t rate = 0;
  int64_t channels = 0;
  int64_t frames = 0;  // For some formats, an estimate.

 protected:
  SoundSource() = default;
};

// These two are all that needs libsndfile and soxr. A build without NYBBLE_AUDIO has versions that only say so.
std::unique_ptr<SoundSource> open_sound_file(Blob file);
// Of one channel.
std::unique_ptr<SoundSource> resampled(std::unique_ptr<SoundSource> source, int64_t rate);

// A recording in one channel, of which only a window is held. Errors name the file.
class Recording {
 public:
  // Each checks what it can without decoding. Bytes and samples must outlive it.
  explicit Recording(const AudioInput& input);
  explicit Recording(Blob file);

  // Before the first `window`.
  void set_rate(int64_t rate);
  // An estimate, until the end has been read.
  double seconds() const;

  // Up to `count` samples from `first`, which never goes back. Fewer mean that it ends there.
  std::span<const float> window(int64_t first, int64_t count);

 private:
  void open(std::unique_ptr<SoundSource> source);

  std::string name_;
  std::unique_ptr<SoundSource> source_;
  std::vector<float> held_;
  int64_t first_held_ = 0;
  bool has_ended_ = false;
};

}  // namespace nybble
