#include "bindings.h"
#include "calls.h"
#include "nybble/speech_model.h"

namespace nybble::python {
namespace {

nb::tuple transcribe(const SpeechModel& model, const AudioInput& audio, const Settings& settings,
                     const std::optional<nb::callable>& on_segment) {
  auto options = parsed<TranscribeOptions>(settings);
  options.on_segment = [&](const SpeechSegment& segment) {
    if (!on_segment) return;
    const nb::gil_scoped_acquire gil;
    (*on_segment)(segment.start, segment.end, text_of(segment.text));
  };
  const Transcript transcript = without_gil([&] { return model.transcribe(audio, options); });
  nb::list segments;
  for (const auto& [start, end, text] : transcript.segments) segments.append(nb::make_tuple(start, end, text_of(text)));
  return nb::make_tuple(text_of(transcript.text), text_of(transcript.language), transcript.duration, segments,
                        text_of(transcript.srt()), text_of(transcript.vtt()));
}

}  // namespace

void bind_speech(nb::module_& module) {
  using OnSegment = std::optional<nb::callable>;
  nb::class_<SpeechModel>(module, "Recognizer")
      .def_static("of", [](const Model& model) { return without_gil([&] { return SpeechModel(model); }); })
      .def(
          "of_path",
          [](const SpeechModel& model, const nb::bytes& path, const Settings& settings, const OnSegment& on_segment) {
            return transcribe(model, std::filesystem::path(string_of(path)), settings, on_segment);
          },
          nb::arg("path"), nb::arg("settings"), nb::arg("on_segment").none())
      .def(
          "of_bytes",
          [](const SpeechModel& model, const nb::bytes& file, const Settings& settings, const OnSegment& on_segment) {
            return transcribe(model, std::as_bytes(std::span(file.c_str(), file.size())), settings, on_segment);
          },
          nb::arg("file"), nb::arg("settings"), nb::arg("on_segment").none())
      .def(
          "of_samples",
          [](const SpeechModel& model, const Tensor& samples, int64_t rate, const Settings& settings,
             const OnSegment& on_segment) {
            return transcribe(model, Samples{samples.values<float>(), rate, samples.shape().at(1)}, settings,
                              on_segment);
          },
          nb::arg("samples"), nb::arg("rate"), nb::arg("settings"), nb::arg("on_segment").none());
}

}  // namespace nybble::python
