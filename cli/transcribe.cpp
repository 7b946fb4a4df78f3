#include <fmt/format.h>

#include "commands.h"
#include "console.h"
#include "formats/text.h"
#include "tasks/speech/recognizer.h"
#include "tasks/speech/subtitles.h"
#include "terminal.h"

namespace nybble::cli {
namespace {

std::string segment_text(const std::string& format, const SpeechSegment& segment, size_t number) {
  if (format == "srt") return tasks::srt_cue(segment, number);
  return format == "vtt" ? tasks::vtt_cue(segment) : fmt::format("{}\n", trimmed(segment.text));
}

JsonObject transcript_json(const Transcript& transcript) {
  JsonObject segments = JsonObject::array();
  for (const auto& [start, end, text] : transcript.segments)
    segments.push_back({{"start", start}, {"end", end}, {"text", text}});
  return {{"text", transcript.text},
          {"language", transcript.language.empty() ? JsonObject() : JsonObject(transcript.language)},
          {"duration", transcript.duration},
          {"segments", std::move(segments)}};
}

}  // namespace

void transcribe(const Request& request) {
  Recording recording(map_file(request.file));
  const ModelSource source = open_source(request);
  TranscribeOptions options = request.transcribing;
  const auto recognizer = tasks::Recognizer::load(source, options, [&] { return compile_model(request, source); });

  WorkBar bar("transcribed");
  options.on_progress = [&](double done, double seconds) { bar.show(done < seconds ? done / seconds : 1); };
  if (!request.json) {
    if (request.format == "vtt") stream_text(tasks::kVttHeader);
    options.on_segment = [&, number = size_t{0}](const SpeechSegment& segment) mutable {
      bar.wipe();
      stream_text(segment_text(request.format, segment, ++number));
    };
  }
  bar.show(0);
  const Transcript transcript = tasks::Transcription(recognizer, std::move(recording), options).finish();
  bar.wipe();
  if (transcript.segments.empty()) print_note("no speech was heard.");
  if (request.json) print_json(transcript_json(transcript));
}

}  // namespace nybble::cli
