#include "tasks/speech/recognizer.h"

#include <array>

#include "base/error.h"
#include "formats/companion_files.h"
#include "formats/text.h"

namespace nybble::tasks {
namespace {

std::string speech_model_type(const ModelSource& source) {
  const std::optional<Json> config =
      source.kind == ModelSource::Kind::gguf ? std::nullopt : find_json(source.open_config, "config.json");
  return config ? config->get_or<std::string>("model_type", "") : "";
}

}  // namespace

std::optional<Json> find_feature_extractor(const ModelSource& source) {
  if (std::optional<Json> own = find_json(source.open_config, "preprocessor_config.json")) return own;
  const std::optional<Json> whole = find_json(source.open_config, "processor_config.json");
  return whole ? whole->find("feature_extractor") : std::nullopt;
}

bool Recognizer::suits(const ModelSource& source) {
  return matches_any(speech_model_type(source), std::array{"whisper", "wav2vec2", "hubert"});
}

std::shared_ptr<const Recognizer> Recognizer::load(const ModelSource& source, const TranscribeOptions& options,
                                                   ModelLoader load_model) {
  if (!suits(source))
    fail(
        "{}: it is no speech model that nybble knows. Name a Whisper, wav2vec2 or HuBERT, such as openai/whisper-tiny.",
        source.name);
  return (speech_model_type(source) == "whisper" ? load_whisper : load_ctc_model)(source, options, load_model);
}

Transcription::Transcription(std::shared_ptr<const Recognizer> recognizer, Recording recording,
                             TranscribeOptions options)
    : recognizer_(std::move(recognizer)),
      recording_(std::move(recording)),
      options_(std::move(options)),
      listener_(recognizer_->start(options_)) {
  recording_.set_rate(recognizer_->rate());
}

bool Transcription::advance() {
  if (!listener_) return false;
  const size_t earlier = transcript_.segments.size();
  const std::optional<int64_t> done = listener_->listen(recording_, transcript_);
  if (!done) listener_.reset();
  transcript_.duration = recording_.seconds();
  for (SpeechSegment& segment : std::span(transcript_.segments).subspan(earlier)) {
    if (transcript_.text.empty()) segment.text = trimmed(segment.text);
    transcript_.text += segment.text;
    if (options_.on_segment) options_.on_segment(segment);
  }
  if (options_.on_progress)
    options_.on_progress(
        done ? static_cast<double>(*done) / static_cast<double>(recognizer_->rate()) : transcript_.duration,
        transcript_.duration);
  return done.has_value();
}

const Transcript& Transcription::finish() {
  while (advance()) {
  }
  return transcript_;
}

}  // namespace nybble::tasks
