// Whisper hears 30 seconds at a time, and goes on from the end of the last whole segment in them.
#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "formats/companion_files.h"
#include "formats/text.h"
#include "generate/logprobs.h"
#include "generate/stream.h"
#include "media/log_mel.h"
#include "tasks/speech/loudness.h"
#include "tasks/speech/recognizer.h"
#include "tasks/speech/whisper_tokens.h"
#include "text/utf8_stream.h"

namespace nybble::tasks {
namespace {

// A stretch is passed over if the model both thinks it has no speech and is unsure of its text. These are OpenAI's.
constexpr double kLikelyNoSpeech = 0.6;
constexpr double kUnsureLogprob = -1;
// A text that fills the context is caught in a loop, which sampling breaks.
constexpr double kRetryTemperatures[] = {0.4, 0.8};

LogMel::Sizes read_spectrogram_sizes(const ModelSource& source) {
  LogMel::Sizes sizes;
  const Json model = find_json(source.open_config, "config.json").value();
  const auto size = [](const Json& config, const char* key, int64_t usual, int64_t most) {
    const int64_t value = config.get_or(key, usual);
    if (value < 1 || value > most) config.at(key).refuse(fmt::format("from 1 to {}", most));
    return value;
  };
  sizes.bands = size(model, "num_mel_bins", sizes.bands, 4096);
  sizes.frames = 2 * size(model, "max_source_positions", sizes.frames / 2, 1 << 16);
  if (const std::optional<Json> config = find_feature_extractor(source)) {
    sizes.rate = size(*config, "sampling_rate", sizes.rate, 1 << 20);
    sizes.window = size(*config, "n_fft", sizes.window, 1 << 14);
    sizes.hop = size(*config, "hop_length", sizes.hop, 1 << 12);
  }
  return sizes;
}

class Whisper final : public Recognizer {
 public:
  Whisper(const ModelSource& source, const generate::TextSetup& setup, const TranscribeOptions& options,
          ModelLoader load_model)
      : tokens(in_context(source.name, [&] { return WhisperTokens(source, setup.prompter->tokenizer()); })),
        spectrogram(read_spectrogram_sizes(source)) {
    in_context(source.name, [&] { tokens.language_for(options); });
    engine = std::make_shared<generate::Engine>(generate::TextModel(setup, load_model(), {}));
  }

  int64_t rate() const override { return spectrogram.sizes().rate; }
  std::unique_ptr<Listener> start(const TranscribeOptions& options) const override;

  WhisperTokens tokens;
  LogMel spectrogram;
  std::shared_ptr<generate::Engine> engine;
};

class WhisperListener final : public Listener {
 public:
  WhisperListener(const Whisper& whisper, const TranscribeOptions& options)
      : whisper_(whisper),
        tokens_(whisper.tokens),
        model_(whisper.engine->model()),
        sizes_(whisper.spectrogram.sizes()),
        language_(in_context(model_.model->source().name, [&] { return tokens_.language_for(options); })),
        task_(options.translate || tokens_.translates ? tokens_.translate : tokens_.transcribe),
        has_timestamps_(!options.no_timestamps) {
    if (trimmed(options.initial_prompt).empty()) return;
    const std::string text = " " + std::string(trimmed(options.initial_prompt));
    const text::ByteRange whole = {0, text.size()};
    earlier_text_ = model_.prompter->tokenizer().encode(text, {.add_special = false, .literal = {&whole, 1}});
    const int64_t excess = std::ssize(earlier_text_) - std::max<int64_t>(model_.model->context() / 2 - 1, 0);
    earlier_text_.erase(earlier_text_.begin(), earlier_text_.begin() + std::max<int64_t>(excess, 0));
    earlier_text_.insert(earlier_text_.begin(), tokens_.earlier_text);
  }

  std::optional<int64_t> listen(Recording& recording, Transcript& transcript) override {
    const std::span<const float> samples = recording.window(position_, sizes_.frames * sizes_.hop);
    if (samples.empty()) return std::nullopt;
    const Loudness loudness(samples, sizes_.rate);
    const std::vector<TokenId> answer = loudness.may_be_speech() ? hear(samples) : std::vector<TokenId>();
    const size_t earlier = transcript.segments.size();
    position_ += add_segments(answer, std::ssize(samples), loudness, transcript.segments);
    if (transcript.segments.size() > earlier) {
      // The first speech decides the language, and only it follows the initial prompt.
      language_ = heard_language_;
      transcript.language = tokens_.code_of(language_);
      earlier_text_.clear();
    }
    return position_;
  }

 private:
  using EncodingPointer = std::shared_ptr<runtime::Encoding>;

  // What follows the start token tells the language, and gives the chance that there is no speech.
  double probe(const EncodingPointer& encoding) {
    // Shared, since a request that is given up may outlive this call.
    const auto logits = std::make_shared<std::vector<float>>();
    const auto keep = [logits](const generate::TextSoFar& /*text*/, std::span<float> given) {
      logits->assign(given.begin(), given.end());
    };
    generate::Stream(whisper_.engine, {.tokens = {tokens_.start}, .encoding = encoding, .token_rules = keep},
                     {.max_tokens = 1, .temperature = 0})
        .finish();
    if (logits->empty())
      fail("{}: the context has no room for a transcript. Raise --context.", model_.model->source().name);
    const std::span<const float> of_languages = std::span(*logits).subspan(tokens_.start + 1, tokens_.languages.size());
    heard_language_ = language_;
    if (!language_ && !of_languages.empty())
      heard_language_ =
          tokens_.start + 1 + static_cast<TokenId>(std::ranges::max_element(of_languages) - of_languages.begin());
    return std::exp((*logits)[tokens_.no_speech] - generate::log_total(*logits));
  }

  Generation decode(const EncodingPointer& encoding, const GenerateOptions& options) const {
    generate::Prompt prompt = {.tokens = earlier_text_, .encoding = encoding};
    prompt.tokens.push_back(tokens_.start);
    if (heard_language_) prompt.tokens.insert(prompt.tokens.end(), {*heard_language_, task_});
    if (!has_timestamps_) prompt.tokens.push_back(tokens_.no_timestamps);
    // A request that is given up may outlive this listener, though not the model.
    prompt.token_rules = [&rules = model_.config.rules, &tokens = tokens_, has_timestamps = has_timestamps_](
                             const generate::TextSoFar& text, std::span<float> logits) {
      rules.constrain(text, logits);
      if (has_timestamps) tokens.constrain_timestamps(text, logits);
    };
    return generate::Stream(whisper_.engine, std::move(prompt), options).finish();
  }

  std::vector<TokenId> hear(std::span<const float> samples) {
    const auto encoding = std::make_shared<runtime::Encoding>(
        runtime::Encoding{whisper_.spectrogram.of(samples, model_.model->threads())});
    GenerateOptions options = {.max_tokens = model_.model->context(), .seed = 0};
    if (probe(encoding) > kLikelyNoSpeech) options.logprobs = 0;
    Generation answer = decode(encoding, options);
    double total = 0;
    for (const Logprobs& token : answer.logprobs) total += token.chosen.logprob;
    if (total < kUnsureLogprob * static_cast<double>(answer.logprobs.size() + 1)) return {};
    for (const double temperature : kRetryTemperatures) {
      options.temperature = temperature;
      if (answer.finish_reason == FinishReason::length) answer = decode(encoding, options);
    }
    return std::move(answer.token_ids);
  }

  std::string text_of(std::span<const TokenId> answer) const {
    std::vector<TokenId> words;
    std::ranges::copy_if(answer, std::back_inserter(words), [&](TokenId token) { return token < tokens_.end; });
    text::Utf8Stream stream;
    const std::string text = stream.push(model_.prompter->tokenizer().decode(words));
    return text + stream.finish();
  }

  // Gives the samples that are done with. Two timestamps in a row say that a segment starts which did not fit.
  int64_t add_segments(std::span<const TokenId> answer, int64_t samples, const Loudness& loudness,
                       std::vector<SpeechSegment>& segments) const {
    const auto is_timestamp = [&](TokenId token) { return tokens_.is_timestamp(token); };
    const auto samples_at = [&](TokenId token) {
      return std::min((token - tokens_.no_timestamps - int64_t{1}) * 2 * sizes_.hop, samples);
    };
    const auto seconds = [&](int64_t count) { return static_cast<double>(count) / static_cast<double>(sizes_.rate); };
    const auto add = [&](std::span<const TokenId> part, int64_t first, int64_t end) {
      std::string text = text_of(part);
      if (trimmed(text, " \t\r\n.,!?-").empty()) return;
      // Timestamps are not exact, so what is just outside them counts too.
      if (!loudness.may_be_speech({seconds(first) - 0.5, seconds(end) + 0.5})) return;
      const auto [from, to] = loudness.trimmed({seconds(first), seconds(end)});
      const auto in_recording = [&](double time) { return std::round((seconds(position_) + time) * 1000) / 1000; };
      segments.push_back({in_recording(std::min(from, to)), in_recording(std::max(from, to)), std::move(text)});
    };
    int64_t done = 0;
    while (!answer.empty()) {
      const auto closing = std::find_if(answer.begin() + 1, answer.end(), is_timestamp);
      const int64_t first = is_timestamp(answer.front()) ? samples_at(answer.front()) : done;
      if (closing == answer.end()) {
        if (done > 0) return done;
        add(answer, first, samples);
        break;
      }
      done = samples_at(*closing);
      add({answer.begin(), closing}, first, done);
      answer = {closing + 1, answer.end()};
    }
    return samples;
  }

  const Whisper& whisper_;
  const WhisperTokens& tokens_;
  const generate::TextModel& model_;
  const LogMel::Sizes& sizes_;
  std::optional<TokenId> language_;
  std::optional<TokenId> heard_language_;  // In this stretch.
  TokenId task_;
  bool has_timestamps_;
  std::vector<TokenId> earlier_text_;
  int64_t position_ = 0;
};

std::unique_ptr<Listener> Whisper::start(const TranscribeOptions& options) const {
  return std::make_unique<WhisperListener>(*this, options);
}

}  // namespace

std::shared_ptr<const Recognizer> load_whisper(const ModelSource& source, const TranscribeOptions& options,
                                               ModelLoader load_model) {
  return std::make_shared<const Whisper>(source, generate::TextSetup(source), options, load_model);
}

}  // namespace nybble::tasks
