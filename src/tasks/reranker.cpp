#include "tasks/reranker.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "formats/companion_files.h"

namespace nybble::tasks {
namespace {

// Each generation of sentence-transformers has had its own key.
bool has_no_activation(const ModelSource& source) {
  if (source.kind == ModelSource::Kind::gguf) return false;
  std::string name;
  if (const std::optional<Json> config = find_json(source.open_config, "config.json")) {
    name = config->get_or("sbert_ce_default_activation_function", name);
    if (const std::optional<Json> own = config->find("sentence_transformers"))
      name = own->get_or("activation_fn", name);
  }
  if (const std::optional<Json> own = find_json(source.open_config, "config_sentence_transformers.json"))
    name = own->get_or("activation_fn", name);
  return name.ends_with("Identity");
}

}  // namespace

Reranker::Reranker(const ModelSource& source, ModelLoader load_model)
    : recipe_(EmbeddingRecipe::limits_of(source)),
      tokenizer_(text::Tokenizer::load(source, recipe_.lowers_case)),
      gives_logits_(has_no_activation(source)),
      encoder_(load_model(), recipe_.most_tokens) {
  const TaskGraph& graph = encoder_.graph();
  const std::optional<size_t> output = graph.find_output({"logits"}, 2, 2);
  if (!output || graph.outputs()[*output].shape[1] != 1) {
    fail("{}: it has no output 'logits' of shape [batch, 1], only {}. Name a cross-encoder with one label.",
         source.name, graph.list_outputs());
  }
  output_ = *output;
}

std::vector<text::EncodedText> Reranker::encode(std::string_view query, std::span<const std::string> documents) const {
  const text::PairLayout layout = tokenizer_.pair_layout();
  const std::vector<text::TokenId> first = tokenizer_.encode(query, {.add_special = false});
  const bool truncates_left = recipe_.truncates_left.value_or(tokenizer_.truncates_left());
  std::vector<text::EncodedText> pairs;
  in_context(encoder_.graph().name(), [&] {
    for (const std::string& document : documents) {
      const std::vector<text::TokenId> second = tokenizer_.encode(document, {.add_special = false});
      pairs.push_back(text::join_pair(layout, first, second, most_tokens(), truncates_left));
    }
  });
  return pairs;
}

void Reranker::score(BatchSessions& sessions, std::span<const text::EncodedText> pairs, std::span<float> logits) const {
  encoder_.run(sessions, pairs, output_, [&](size_t index, std::span<const float> row) {
    logits[index] = row.empty() ? 0 : row.front();
    if (!std::isfinite(logits[index])) {
      fail("{}: its score is NaN or infinite. Its weights may be damaged: download them again.",
           encoder_.graph().name());
    }
  });
}

Ranking Reranker::rerank(std::string_view query, std::span<const std::string> documents) const {
  Ranking ranking = {std::vector<float>(documents.size())};
  BatchSessions sessions(encoder_.graph());
  for (size_t first = 0; first < documents.size(); first += kEncodedTogether) {
    const auto pairs = encode(query, documents.subspan(first, std::min(kEncodedTogether, documents.size() - first)));
    for (size_t index = 0; index < pairs.size(); ++index) {
      if (pairs[index].is_truncated) ranking.truncated.push_back(first + index);
    }
    score(sessions, pairs, std::span(ranking.scores).subspan(first));
  }
  return ranking;
}

std::vector<size_t> best_first(std::span<const float> scores) {
  std::vector<size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t index) { return std::pair(-scores[index], index); });
  return order;
}

float Reranker::relevance_of(float logit) const { return gives_logits_ ? logit : 1 / (1 + std::exp(-logit)); }

}  // namespace nybble::tasks
