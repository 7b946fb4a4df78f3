#include "tasks/reranker.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "formats/companion_files.h"
#include "formats/gguf.h"
#include "runtime/input_shapes.h"
#include "tasks/sentence_files.h"

namespace nybble::tasks {
namespace {

EmbeddingRecipe pair_recipe(const ModelSource& source) {
  EmbeddingRecipe recipe;
  if (source.kind != ModelSource::Kind::gguf) {
    read_sentence_limits(source, recipe);
    return recipe;
  }
  const Gguf gguf = Gguf::parse(source.description());
  recipe.most_tokens =
      gguf.get_or(gguf.get<std::string>("general.architecture") + ".context_length", recipe.most_tokens);
  return recipe;
}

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
    : recipe_(pair_recipe(source)),
      tokenizer_(text::Tokenizer::load(source, recipe_.lowers_case)),
      gives_logits_(has_no_activation(source)),
      encoder_(load_model(), recipe_.most_tokens) {
  const std::vector<TensorInfo>& outputs = encoder_.model()->outputs();
  const auto scores = std::ranges::find_if(outputs, [](const TensorInfo& output) {
    return output.name == "logits" && output.shape.size() == 2 && output.shape[1] == 1;
  });
  if (scores == outputs.end()) {
    fail("{}: it has no output 'logits' of shape [batch, 1], only {}. Name a cross-encoder with one label.",
         source.name, runtime::list_ports(encoder_.model()->program().plan.outputs));
  }
  output_ = scores - outputs.begin();
}

std::vector<text::EncodedText> Reranker::encode(std::string_view query, std::span<const std::string> documents) const {
  const text::PairLayout layout = tokenizer_.pair_layout();
  const std::vector<text::TokenId> first = tokenizer_.encode(query, {.add_special = false});
  const bool truncates_left = recipe_.truncates_left.value_or(tokenizer_.truncates_left());
  std::vector<text::EncodedText> pairs;
  in_context(encoder_.model()->source().name, [&] {
    for (const std::string& document : documents) {
      const std::vector<text::TokenId> second = tokenizer_.encode(document, {.add_special = false});
      pairs.push_back(text::join_pair(layout, first, second, most_tokens(), truncates_left));
    }
  });
  return pairs;
}

void Reranker::score(runtime::Session& session, std::span<const text::EncodedText> pairs,
                     std::span<float> logits) const {
  encoder_.run(session, pairs, output_, [&](size_t index, std::span<const float> row) {
    logits[index] = row.empty() ? 0 : row.front();
    if (!std::isfinite(logits[index])) {
      fail("{}: its score is NaN or infinite. Its weights may be damaged: download them again.",
           encoder_.model()->source().name);
    }
  });
}

Ranking Reranker::rerank(std::string_view query, std::span<const std::string> documents) const {
  Ranking ranking = {std::vector<float>(documents.size())};
  runtime::Session session(encoder_.model());
  for (size_t first = 0; first < documents.size(); first += kEncodedTogether) {
    const auto pairs = encode(query, documents.subspan(first, std::min(kEncodedTogether, documents.size() - first)));
    for (size_t index = 0; index < pairs.size(); ++index) {
      if (pairs[index].is_truncated) ranking.truncated.push_back(first + index);
    }
    score(session, pairs, std::span(ranking.scores).subspan(first));
  }
  return ranking;
}

float Reranker::relevance_of(float logit) const { return gives_logits_ ? logit : 1 / (1 + std::exp(-logit)); }

}  // namespace nybble::tasks
