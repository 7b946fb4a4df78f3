#include "server/speech_runner.h"

namespace nybble::server {
namespace {

std::string speech_event(const JsonTree& event) { return "data: " + json_text(event) + "\n\n"; }

// Gives whether the job has ended.
bool take_stretch(SpeechJob& job) {
  ApiRequest& request = *job.request;
  if (request.exchange->is_abandoned()) return true;
  const Transcript& transcript = job.transcription.transcript();
  const size_t sent = transcript.text.size();
  try {
    const bool has_ended = !job.transcription.advance();
    if (!job.is_streamed) {
      if (has_ended) job.respond(request, transcript);
      return has_ended;
    }
    std::string events;
    if (transcript.text.size() > sent)
      events = speech_event({{"type", "transcript.text.delta"}, {"delta", transcript.text.substr(sent)}});
    if (has_ended) {
      events += speech_event({{"type", "transcript.text.done"}, {"text", transcript.text}});
      request.place.reset();
    }
    if (!events.empty()) request.exchange->send_events(std::move(events), has_ended);
    return has_ended;
  } catch (const std::exception&) {
    // Nearly all that can go wrong by now is a fault further on in the file.
    const ApiError error = ApiError::current(400);
    const bool has_begun = job.is_streamed && sent > 0;
    has_begun ? request.exchange->send_events(speech_event(error.body(request.dialect)), true) : request.refuse(error);
    return true;
  }
}

}  // namespace

SpeechRunner::SpeechRunner(std::shared_ptr<const tasks::Recognizer> recognizer)
    : recognizer_(std::move(recognizer)), thread_([](JobThread<SpeechJob>::Jobs& jobs) {
        take_stretch(*jobs.front()) ? jobs.pop_front() : jobs.splice(jobs.end(), jobs, jobs.begin());
      }) {}

}  // namespace nybble::server
