#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "nybble/export.h"

namespace nybble {

/// A view of the caller's sound, from -1 to 1. The channels of one moment are side by side.
struct Samples {
  std::span<const float> values;
  int64_t rate = 16'000;
  int64_t channels = 1;
};

/// An audio file, its bytes, or samples. Any rate is resampled, and the channels are averaged.
using AudioInput = std::variant<std::filesystem::path, std::span<const std::byte>, Samples>;

/// Times are in seconds from the start of the recording.
struct SpeechSegment {
  double start = 0;
  double end = 0;
  /// As it goes into the whole text, which is with the space before it.
  std::string text = {};
};

/// Later releases add fields at the end.
struct TranscribeOptions {
  /// A code such as "de". Without one, it is told from the first speech.
  std::string language = {};
  /// Into English.
  bool translate = false;
  /// Without timestamps, each stretch of 30 seconds is one segment, and a word at its edge may be lost.
  bool no_timestamps = false;
  /// What might have been said before, to hint at names and spelling.
  std::string initial_prompt = {};
  /// These two are called on the caller's thread.
  std::function<void(const SpeechSegment&)> on_segment = {};
  std::function<void(double seconds_done, double seconds)> on_progress = {};
};

struct NYBBLE_API Transcript {
  std::string text = {};
  /// Empty if there was no speech, or the model does not say.
  std::string language = {};
  double duration = 0;
  std::vector<SpeechSegment> segments = {};

  /// As subtitles.
  std::string srt() const;
  std::string vtt() const;
};

}  // namespace nybble
