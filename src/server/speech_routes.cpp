// /v1/audio/transcriptions and /v1/audio/translations
#include "server/routes.h"
#include "server/served_model.h"

namespace nybble::server {
namespace {

JsonTree verbose_transcript(const Transcript& transcript, bool translates) {
  JsonTree segments = JsonTree::array();
  for (const auto& [start, end, text] : transcript.segments)
    segments.push_back({{"id", segments.size()}, {"start", start}, {"end", end}, {"text", text}});
  return {{"task", translates ? "translate" : "transcribe"},
          {"language", transcript.language},
          {"duration", transcript.duration},
          {"text", transcript.text},
          {"segments", std::move(segments)}};
}

void answer_speech(const RequestPointer& request, const Field& body, bool translates) {
  SpeechRunner& runner = request->model->speech();
  if (!request->upload) throw ApiError(400, "'file' is missing. Send the audio under that name.", "", "file");
  const TranscribeOptions options = {
      .language = body.text_or("language", ""), .translate = translates, .initial_prompt = body.text_or("prompt", "")};
  const std::optional<Field> given_format = body.find("response_format");
  const std::string format =
      given_format ? given_format->one_of({"json", "text", "srt", "vtt", "verbose_json"}) : "json";
  const bool is_streamed = body.find("stream") && body.at("stream").one_of({"true", "false"}) == "true";
  if (const std::optional<Field> kinds = body.find("timestamp_granularities")) {
    for (const Field& kind : kinds->is_list() ? kinds->items() : std::vector{*kinds}) kind.one_of({"segment"});
  }
  // Decoding samples only to get out of a loop.
  body.refuse_others({"temperature", "chunking_strategy"});

  const auto respond = [format, translates](ApiRequest& asker, const Transcript& transcript) {
    if (format == "json") return asker.respond(JsonTree{{"text", transcript.text}});
    if (format == "verbose_json") return asker.respond(verbose_transcript(transcript, translates));
    asker.respond(format == "srt"   ? transcript.srt()
                  : format == "vtt" ? transcript.vtt()
                                    : transcript.text + '\n',
                  "text/plain; charset=utf-8");
  };
  runner.submit(std::make_unique<SpeechJob>(
      SpeechJob{request, {runner.recognizer(), Recording(*request->upload), options}, is_streamed, respond}));
}

}  // namespace

void answer_transcriptions(const RequestPointer& request, const Field& body) { answer_speech(request, body, false); }
void answer_translations(const RequestPointer& request, const Field& body) { answer_speech(request, body, true); }

}  // namespace nybble::server
