#include "tasks/text_classifier.h"

#include <algorithm>

#include "base/error.h"
#include "formats/text.h"
#include "tasks/entities.h"

namespace nybble::tasks {
namespace {

// Enough for texts of one length to meet, and few enough that progress shows.
constexpr size_t kClassifiedTogether = 2048;

// Some of a long text's tokens, of which those near a cut are there only as context.
struct TextWindow {
  size_t text;
  int64_t first;
  int64_t first_own;
  int64_t end_own;
};

}  // namespace

TextClassifier::TextClassifier(const ModelSource& source, const ClassifyOptions& options, ModelLoader load_model)
    : options_(options),
      recipe_(EmbeddingRecipe::limits_of(source)),
      tokenizer_(text::Tokenizer::load(source, recipe_.lowers_case)),
      encoder_(load_model(), recipe_.most_tokens) {
  const TaskGraph& graph = encoder_.graph();
  const ClassifierConfig config = ClassifierConfig::load(source);
  in_context(source.name, [&] {
    const std::optional<size_t> output = graph.find_output({"logits"}, 2, 3);
    if (!output)
      fail("it has no output 'logits' with a score for each class, only {}. Name a classifier, or use embed.",
           graph.list_outputs());
    output_ = *output;
    const Shape& shape = graph.outputs()[output_].shape;
    finds_entities_ = shape.size() == 3;
    wrap_tokens(tokenizer_, {}, most_tokens(), false);  // It refuses a limit that leaves no room.
    const auto entails = std::ranges::find_if(
        config.labels, [](const std::string& name) { return lower_case(name).starts_with("entail"); });
    if (options.labels.empty() || finds_entities_ || entails == config.labels.end() ||
        std::ssize(config.labels) != shape.back()) {
      names_ = config.names_for(shape.back(), options.labels);
      scoring_ = config.scoring_for(shape.back());
      return;
    }
    entailment_ = entails - config.labels.begin();
    names_ = options.labels;
    if (names_.size() < 2) fail("there is only one label to choose. Give at least two.");
    for (const std::string& sentence : hypotheses_for(options, "This example is {}."))
      hypotheses_.push_back(tokens_of(sentence));
  });
}

void TextClassifier::label(BatchSessions& sessions, Texts texts, std::span<Classification> results) const {
  std::vector<text::EncodedText> encoded;
  for (const std::string& text : texts)
    encoded.push_back(wrap_tokens(tokenizer_, tokens_of(text), most_tokens(), truncates_left()));
  encoder_.run(sessions, encoded, output_, [&](size_t index, std::span<const float> logits) {
    require_finite(logits, encoder_.graph().name());
    if (!logits.empty()) results[index] = best_labels(logits, scoring_, names_, options_.top.value_or(0));
    results[index].is_truncated = encoded[index].is_truncated;
  });
}

void TextClassifier::choose_hypothesis(BatchSessions& sessions, Texts texts, std::span<Classification> results) const {
  const text::PairLayout layout = tokenizer_.pair_layout();
  std::vector<text::EncodedText> pairs;
  for (const std::string& text : texts) {
    const std::vector<text::TokenId> premise = tokens_of(text);
    for (const auto& hypothesis : hypotheses_)
      pairs.push_back(text::join_pair(layout, premise, hypothesis, most_tokens(), truncates_left()));
  }
  std::vector<float> logits(pairs.size());
  encoder_.run(sessions, pairs, output_,
               [&](size_t index, std::span<const float> row) { logits[index] = row.empty() ? 0 : row[entailment_]; });
  require_finite(logits, encoder_.graph().name());
  const size_t count = hypotheses_.size();
  for (size_t index = 0; index < texts.size(); ++index) {
    results[index] = best_labels(std::span(logits).subspan(index * count, count), Scoring::softmax, names_,
                                 options_.top.value_or(0));
    results[index].is_truncated =
        std::ranges::any_of(std::span(pairs).subspan(index * count, count), &text::EncodedText::is_truncated);
  }
}

void TextClassifier::find_entities(BatchSessions& sessions, Texts texts, std::span<Classification> results) const {
  const int64_t before = std::ssize(tokenizer_.prefix());
  const int64_t room = std::min<int64_t>(most_tokens(), INT32_MAX) - before - std::ssize(tokenizer_.suffix());
  const int64_t context = room / 8;
  std::vector<std::vector<text::TokenId>> tokens;
  std::vector<std::vector<Prediction>> predictions;
  std::vector<TextWindow> windows;
  std::vector<text::EncodedText> encoded;
  for (size_t index = 0; index < texts.size(); ++index) {
    const std::span<const text::TokenId> all = tokens.emplace_back(tokens_of(texts[index]));
    predictions.emplace_back(all.size());
    for (int64_t own = 0; own < std::ssize(all); own = windows.back().end_own) {
      const int64_t first = std::max<int64_t>(own - context, 0);
      const int64_t end = std::min<int64_t>(first + room, std::ssize(all));
      windows.push_back({index, first, own, end == std::ssize(all) ? end : end - context});
      encoded.push_back(wrap_tokens(tokenizer_, all.subspan(first, end - first), most_tokens(), false));
    }
  }
  encoder_.run(sessions, encoded, output_, [&](size_t index, std::span<const float> logits) {
    require_finite(logits, encoder_.graph().name());
    const TextWindow& window = windows[index];
    for (int64_t token = window.first_own; token < window.end_own; ++token) {
      const auto own = logits.subspan((before + token - window.first) * names_.size(), names_.size());
      predictions[window.text][token] = top_predictions(own, Scoring::softmax, 1).front();
    }
  });
  for (size_t index = 0; index < texts.size(); ++index) {
    results[index].labels = group_entities(texts[index], tokenizer_.locate(texts[index], tokens[index]),
                                           predictions[index], names_, options_.aggregation);
  }
}

std::vector<Classification> TextClassifier::classify(std::span<const std::string> texts, Progress progress) const {
  const auto method = finds_entities_       ? &TextClassifier::find_entities
                      : hypotheses_.empty() ? &TextClassifier::label
                                            : &TextClassifier::choose_hypothesis;
  const size_t together = std::max<size_t>(kClassifiedTogether / std::max<size_t>(hypotheses_.size(), 1), 1);
  std::vector<Classification> results(texts.size());
  BatchSessions sessions(encoder_.graph());
  for (size_t first = 0; first < texts.size(); first += together) {
    const size_t count = std::min(together, texts.size() - first);
    (this->*method)(sessions, texts.subspan(first, count), std::span(results).subspan(first, count));
    progress(first + count);
  }
  return results;
}

}  // namespace nybble::tasks
