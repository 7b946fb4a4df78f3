// The C interface's speech models.
#include "api/c/handles.h"

// `segments` point into `whole`.
struct nybble_transcript {  // NOLINT(readability-identifier-naming)
  explicit nybble_transcript(nybble::Transcript given) : whole(std::move(given)), srt(whole.srt()), vtt(whole.vtt()) {
    for (const auto& [start, end, text] : whole.segments) segments.push_back({start, end, text.c_str()});
  }

  nybble::Transcript whole;
  std::string srt;
  std::string vtt;
  std::vector<nybble_segment> segments;
};

namespace nybble::c_api {
namespace {

AudioInput audio_input(const nybble_audio& audio) {
  if (audio.path != nullptr) return std::filesystem::path(audio.path);
  if (audio.bytes != nullptr) return std::span(static_cast<const std::byte*>(audio.bytes), audio.size);
  Samples samples = {list_of(audio.samples, audio.count, "samples")};
  if (audio.rate != 0) samples.rate = audio.rate;
  if (audio.channels != 0) samples.channels = audio.channels;
  return samples;
}

}  // namespace

NYBBLE_BEGIN_C_FUNCTIONS

nybble_status nybble_transcribe(const nybble_model* model, const nybble_audio* audio, const nybble_options* options,
                                nybble_segment_callback on_segment, void* context, nybble_transcript** transcript) {
  return create(transcript, [&] {
    TranscribeOptions streaming = or_default(options).transcribing;
    streaming.on_segment = [&](const SpeechSegment& segment) {
      const nybble_segment view = {segment.start, segment.end, segment.text.c_str()};
      if (on_segment != nullptr && on_segment(context, &view) != 0) throw Cancelled("the transcription was cancelled.");
    };
    return required(model, "model")
        ->speech_model.with(model->model)
        .transcribe(audio_input(*required(audio, "audio")), streaming);
  });
}

const char* nybble_transcript_text(const nybble_transcript* transcript) {
  return transcript != nullptr ? transcript->whole.text.c_str() : "";
}
const char* nybble_transcript_language(const nybble_transcript* transcript) {
  return transcript != nullptr ? transcript->whole.language.c_str() : "";
}
const char* nybble_transcript_srt(const nybble_transcript* transcript) {
  return transcript != nullptr ? transcript->srt.c_str() : "";
}
const char* nybble_transcript_vtt(const nybble_transcript* transcript) {
  return transcript != nullptr ? transcript->vtt.c_str() : "";
}

const nybble_segment* nybble_transcript_segments(const nybble_transcript* transcript, size_t* count) {
  if (count != nullptr) *count = transcript != nullptr ? transcript->segments.size() : 0;
  return transcript != nullptr ? transcript->segments.data() : nullptr;
}

void nybble_transcript_free(nybble_transcript* transcript) { delete transcript; }

NYBBLE_END_C_FUNCTIONS
}  // namespace nybble::c_api
