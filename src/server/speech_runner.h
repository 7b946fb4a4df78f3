#pragma once

#include "server/api_request.h"
#include "server/job_thread.h"
#include "tasks/speech/recognizer.h"

namespace nybble::server {

struct SpeechJob {
  RequestPointer request;
  tasks::Transcription transcription;
  bool is_streamed;
  std::function<void(ApiRequest&, const Transcript&)> respond;
};

// Runs one speech model on a thread of its own. The recordings that wait take a stretch each in turn, so that a long
// one holds up no other.
class SpeechRunner {
 public:
  explicit SpeechRunner(std::shared_ptr<const tasks::Recognizer> recognizer);

  const std::shared_ptr<const tasks::Recognizer>& recognizer() const { return recognizer_; }
  void submit(std::unique_ptr<SpeechJob> job) { thread_.submit(std::move(job)); }

 private:
  std::shared_ptr<const tasks::Recognizer> recognizer_;
  JobThread<SpeechJob> thread_;
};

}  // namespace nybble::server
