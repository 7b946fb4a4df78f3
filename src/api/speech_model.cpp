#include "nybble/speech_model.h"

#include "tasks/speech/recognizer.h"

namespace nybble {

SpeechModel SpeechModel::load(const std::string& model, const Options& options) {
  return SpeechModel(Model::load(model, options));
}

SpeechModel::SpeechModel(const Model& model)
    : recognizer_(tasks::Recognizer::load(model.model_->source(), {}, [&] { return model.model_; })) {}

Transcript SpeechModel::transcribe(const AudioInput& audio, const TranscribeOptions& options) const {
  return tasks::Transcription(recognizer_, Recording(audio), options).finish();
}

}  // namespace nybble
