#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "formats/json.h"
#include "media/audio.h"
#include "tasks/model_use.h"

namespace nybble::tasks {

// One recording on its way through a model, a stretch at a time.
class Listener {
 public:
  Listener() = default;
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  virtual ~Listener() = default;

  // Adds the next stretch's segments, and the language once that is known. Gives how many samples are done with, or
  // nothing at the end.
  virtual std::optional<int64_t> listen(Recording& recording, Transcript& transcript) = 0;
};

// A model that turns speech into text. It never changes, and any thread may use it.
class Recognizer {
 public:
  Recognizer() = default;
  Recognizer(const Recognizer&) = delete;
  Recognizer& operator=(const Recognizer&) = delete;
  virtual ~Recognizer() = default;

  // By what config.json says. `load_model` is called once the other files have been read, and the options checked.
  static std::shared_ptr<const Recognizer> load(const ModelSource& source, const TranscribeOptions& options,
                                                ModelLoader load_model);
  static bool suits(const ModelSource& source);

  virtual int64_t rate() const = 0;
  // Throws for options that do not suit the model, which must outlive the listener.
  virtual std::unique_ptr<Listener> start(const TranscribeOptions& options) const = 0;
};

// The settings of its feature extractor, in either of their files.
std::optional<Json> find_feature_extractor(const ModelSource& source);

std::shared_ptr<const Recognizer> load_whisper(const ModelSource& source, const TranscribeOptions& options,
                                               ModelLoader load_model);
std::shared_ptr<const Recognizer> load_ctc_model(const ModelSource& source, const TranscribeOptions& options,
                                                 ModelLoader load_model);

// For one thread at a time, on which the options' callbacks run.
class Transcription {
 public:
  Transcription(std::shared_ptr<const Recognizer> recognizer, Recording recording, TranscribeOptions options);

  // Takes the next stretch of up to 30 seconds, and gives whether there may be more.
  bool advance();
  const Transcript& finish();
  const Transcript& transcript() const { return transcript_; }

 private:
  std::shared_ptr<const Recognizer> recognizer_;
  Recording recording_;
  TranscribeOptions options_;
  std::unique_ptr<Listener> listener_;  // Null at the end.
  Transcript transcript_;
};

}  // namespace nybble::tasks
