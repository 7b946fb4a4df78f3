// Models such as wav2vec2, which give a letter or a blank for every few milliseconds.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "formats/companion_files.h"
#include "formats/text.h"
#include "tasks/speech/loudness.h"
#include "tasks/speech/recognizer.h"

namespace nybble::tasks {
namespace {

constexpr int64_t kCtcWindowSeconds = 30;
// At a window's inner edges, this much is heard only as context.
constexpr int64_t kCtcContextSeconds = 2;
// A segment ends at a pause, or at the first word's end after this long.
constexpr double kSegmentPause = 0.5;
constexpr double kLongSegment = 7;

// By their ids. A word's end is a space, and the blank and other marks are empty.
std::vector<std::string> read_letters(const ModelSource& source) {
  const std::optional<Json> vocabulary = find_json(source.open_config, "vocab.json");
  if (!vocabulary)
    fail("{}: it has no vocab.json, so it was probably not trained to transcribe. Name a model that was.", source.name);
  const std::optional<Json> config = find_json(source.open_config, "tokenizer_config.json");
  const auto mark = [&](const char* key, const char* usual) {
    const std::optional<Json> token = config ? config->find(key) : std::nullopt;
    return !token ? usual : (token->is_object() ? token->at("content") : *token).as<std::string>();
  };
  const std::string marks[] = {mark("pad_token", "<pad>"), mark("bos_token", "<s>"), mark("eos_token", "</s>"),
                               mark("unk_token", "<unk>")};
  const std::string word_end = mark("word_delimiter_token", "|");
  const bool lowers_case = config && config->get_or("do_lower_case", false);
  const auto entries = vocabulary->members();
  std::vector<std::string> letters(entries.size());
  for (const auto& [spelling, id] : entries) {
    if (!id.is_number() || id.as<int64_t>() < 0 || id.as<int64_t>() >= std::ssize(letters))
      id.refuse("a letter's number. A vocabulary for each language is not supported");
    if (std::ranges::count(marks, spelling) == 0)
      letters[id.as<int64_t>()] = spelling == word_end ? " " : lowers_case ? lower_case(spelling) : spelling;
  }
  return letters;
}

class CtcModel final : public Recognizer {
 public:
  CtcModel(const ModelSource& source, ModelLoader load_model)
      : letters(read_letters(source)), graph(load_model(), std::nullopt) {
    const std::optional<size_t> logits = graph.find_output({"logits"}, 3, 3);
    if (!logits || graph.inputs().size() != 1)
      fail("{}: it does not turn 'input_values' alone into 'logits'. Name a model that was trained to transcribe.",
           source.name);
    output = *logits;
    letters.resize(graph.outputs()[output].shape[2]);
    if (const std::optional<Json> config = find_feature_extractor(source)) {
      sampling_rate = config->get_or("sampling_rate", sampling_rate);
      normalizes = config->get_or("do_normalize", true);
    }
    const auto strides =
        find_json(source.open_config, "config.json").value().get_or<std::vector<int64_t>>("conv_stride", {320});
    for (const int64_t stride : strides)
      frame_samples = std::min<int64_t>(frame_samples * std::clamp<int64_t>(stride, 1, 1 << 16), 1 << 16);
  }

  static void check(const std::string& name, const TranscribeOptions& options) {
    if (options.translate || !options.initial_prompt.empty())
      fail("{}: it can neither translate nor take a prompt. Leave that out, or use Whisper.", name);
  }

  int64_t rate() const override { return sampling_rate; }
  std::unique_ptr<Listener> start(const TranscribeOptions& options) const override;

  std::vector<std::string> letters;
  TaskGraph graph;
  size_t output = 0;
  int64_t sampling_rate = 16'000;
  bool normalizes = true;
  int64_t frame_samples = 1;
};

class CtcListener final : public Listener {
 public:
  CtcListener(const CtcModel& model, std::string language)
      : model_(model), session_(model.graph.make_session()), language_(std::move(language)) {}

  std::optional<int64_t> listen(Recording& recording, Transcript& transcript) override {
    const int64_t frame = model_.frame_samples;
    const int64_t context = kCtcContextSeconds * model_.rate() / frame;
    const int64_t whole = std::max(kCtcWindowSeconds * model_.rate() / frame, 2 * context + 1);
    const int64_t first = std::max<int64_t>(next_frame_ - context, 0);
    // One sample more tells whether this is the last.
    const std::span<const float> samples = recording.window(first * frame, whole * frame + 1);
    const bool is_last = std::ssize(samples) <= whole * frame;
    const std::vector<int64_t> best =
        Loudness(samples, model_.rate()).may_be_speech() ? best_letters(samples) : std::vector<int64_t>();
    const int64_t end = first + (is_last ? whole : whole - context);
    for (; next_frame_ < end; ++next_frame_)
      take(next_frame_ - first < std::ssize(best) ? best[next_frame_ - first] : -1, transcript);
    transcript.language = language_;
    if (!is_last) return next_frame_ * frame;
    close_segment(transcript);
    return std::nullopt;
  }

 private:
  std::vector<int64_t> best_letters(std::span<const float> samples) const {
    const Tensor sound = Tensor::from(std::vector(samples.begin(), samples.end()), {1, std::ssize(samples)});
    if (model_.normalizes) {
      const auto count = static_cast<double>(samples.size());
      const double mean = std::accumulate(samples.begin(), samples.end(), 0.0) / count;
      double squares = 0;
      for (const double sample : samples) squares += (sample - mean) * (sample - mean);
      const double gain = 1 / std::sqrt(squares / count + 1e-7);
      for (float& sample : sound.mutable_values<float>()) sample = static_cast<float>((sample - mean) * gain);
    }
    const TensorInfo& port = model_.graph.inputs().front();
    const NamedTensor inputs[] = {{port.name, sound.to(port.dtype)}};
    const Tensor logits = session_->run(inputs)[model_.output].tensor.to(DType::float32);
    require_finite(logits.values<float>(), model_.graph.name());
    std::vector<int64_t> best;
    for (std::span<const float> rest = logits.values<float>(); !rest.empty();
         rest = rest.subspan(model_.letters.size()))
      best.push_back(std::ranges::max_element(rest.first(model_.letters.size())) - rest.begin());
    return best;
  }

  // A letter that lasts several frames counts once.
  void take(int64_t id, Transcript& transcript) {
    const bool is_new = std::exchange(previous_, id) != id;
    if (id < 0 || model_.letters[id].empty()) return;
    const std::string& letter = model_.letters[id];
    if (letter == " ") {
      starts_word_ = true;
      return;
    }
    const auto seconds_at = [&](int64_t index) {
      return static_cast<double>(index * model_.frame_samples) / static_cast<double>(model_.rate());
    };
    const double now = seconds_at(next_frame_);
    if (starts_word_ && (now - open_.end >= kSegmentPause || open_.end - open_.start >= kLongSegment))
      close_segment(transcript);
    if (open_.text.empty()) open_.start = now;
    if (is_new) open_.text += (std::exchange(starts_word_, false) ? " " : "") + letter;
    open_.end = seconds_at(next_frame_ + 1);
  }

  void close_segment(Transcript& transcript) {
    if (!open_.text.empty()) transcript.segments.push_back(std::exchange(open_, {}));
  }

  const CtcModel& model_;
  std::unique_ptr<runtime::Session> session_;
  std::string language_;
  int64_t next_frame_ = 0;
  int64_t previous_ = -1;
  bool starts_word_ = true;
  SpeechSegment open_;
};

std::unique_ptr<Listener> CtcModel::start(const TranscribeOptions& options) const {
  check(graph.name(), options);
  return std::make_unique<CtcListener>(*this, options.language);
}

}  // namespace

std::shared_ptr<const Recognizer> load_ctc_model(const ModelSource& source, const TranscribeOptions& options,
                                                 ModelLoader load_model) {
  CtcModel::check(source.name, options);
  return std::make_shared<const CtcModel>(source, load_model);
}

}  // namespace nybble::tasks
