#pragma once

#include <memory>
#include <string>

#include "nybble/export.h"
#include "nybble/model.h"
#include "nybble/speech.h"

namespace nybble {

namespace tasks {
class Recognizer;
}

/// Turns speech into text, with Whisper, wav2vec2 or HuBERT. It never changes; copies share it, and are safe to use
/// from any thread. Every function reports failure by throwing an Error.
class NYBBLE_API SpeechModel {
 public:
  /// `model` is as for Model::load.
  static SpeechModel load(const std::string& model, const Options& options = {});
  /// Shares the weights of a model that is loaded already.
  explicit SpeechModel(const Model& model);

  /// Of any length. Its memory grows only with the text.
  Transcript transcribe(const AudioInput& audio, const TranscribeOptions& options = {}) const;

 private:
  std::shared_ptr<const tasks::Recognizer> recognizer_;
};

}  // namespace nybble
