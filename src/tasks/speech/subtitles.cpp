#include "tasks/speech/subtitles.h"

#include <fmt/format.h>

#include <cmath>

#include "formats/text.h"

namespace nybble {
namespace tasks {
namespace {

std::string cue_time(double seconds, char point) {
  const int64_t ms = std::llround(seconds * 1000);
  return fmt::format("{:02}:{:02}:{:02}{}{:03}", ms / 3'600'000, ms / 60'000 % 60, ms / 1000 % 60, point, ms % 1000);
}

// A line break or an arrow in the text would start another cue, and WebVTT has markup.
std::string cue(const SpeechSegment& segment, bool is_vtt) {
  std::string text;
  for (const char letter : trimmed(segment.text)) {
    if (is_vtt && (letter == '&' || letter == '<' || letter == '>')) {
      text += letter == '&' ? "&amp;" : letter == '<' ? "&lt;" : "&gt;";
      continue;
    }
    while (letter == '>' && text.ends_with("--")) text.pop_back();
    text += letter == '\n' || letter == '\r' ? ' ' : letter;
  }
  const char point = is_vtt ? '.' : ',';
  return fmt::format("{} --> {}\n{}\n\n", cue_time(segment.start, point), cue_time(segment.end, point), text);
}

}  // namespace

std::string srt_cue(const SpeechSegment& segment, size_t number) {
  return fmt::format("{}\n{}", number, cue(segment, false));
}
std::string vtt_cue(const SpeechSegment& segment) { return cue(segment, true); }

}  // namespace tasks

std::string Transcript::srt() const {
  std::string cues;
  for (size_t index = 0; index < segments.size(); ++index) cues += tasks::srt_cue(segments[index], index + 1);
  return cues;
}

std::string Transcript::vtt() const {
  std::string cues(tasks::kVttHeader);
  for (const SpeechSegment& segment : segments) cues += tasks::vtt_cue(segment);
  return cues;
}

}  // namespace nybble
