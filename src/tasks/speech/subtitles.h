#pragma once

#include <string>

#include "nybble/speech.h"

namespace nybble::tasks {

constexpr std::string_view kVttHeader = "WEBVTT\n\n";

// With the blank line after it. Numbers start at 1.
std::string srt_cue(const SpeechSegment& segment, size_t number);
std::string vtt_cue(const SpeechSegment& segment);

}  // namespace nybble::tasks
