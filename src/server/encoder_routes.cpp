// /v1/embeddings and /v1/rerank
#include <boost/beast/core/detail/base64.hpp>

#include "server/openai_fields.h"
#include "server/routes.h"
#include "server/served_model.h"

namespace nybble::server {
namespace {

constexpr size_t kMostEncodedTexts = 2048;

JsonTree token_usage(std::span<const text::EncodedText> texts) {
  size_t tokens = 0;
  for (const text::EncodedText& text : texts) tokens += text.tokens.size();
  return {{"prompt_tokens", tokens}, {"total_tokens", tokens}};
}

std::string as_base64(std::span<const float> values) {
  namespace base64 = boost::beast::detail::base64;
  std::string text(base64::encoded_size(values.size_bytes()), '\0');
  base64::encode(text.data(), values.data(), values.size_bytes());
  return text;
}

void submit_texts(const RequestPointer& request, std::vector<text::EncodedText> texts,
                  std::function<JsonTree(std::span<const float>)> reply) {
  request->model->encoder().submit(
      std::make_unique<EncoderJob>(EncoderJob{request, std::move(texts), std::move(reply)}));
}

}  // namespace

void answer_embeddings(const RequestPointer& request, const Field& body) {
  const tasks::Embedder& embedder = request->model->embedder();
  const std::optional<Field> format = body.find("encoding_format");
  const bool is_base64 = format && format->one_of({"float", "base64"}) == "base64";
  const bool may_truncate = body.flag_or("truncate", false);
  const auto width = static_cast<size_t>(embedder.dimensions());
  const size_t kept = body.find("dimensions") ? body.at("dimensions").integer(1, embedder.dimensions()) : width;
  const std::vector<Field> inputs = texts_or_token_lists(body.at("input"), kMostEncodedTexts);
  refuse_other_openai_fields(body);

  std::vector<text::EncodedText> texts;
  for (const Field& input : inputs) {
    if (!input.is_text())
      input.refuse(
          "must be text. Token ids are not supported, since clients take them from OpenAI's vocabulary, and not the "
          "model's.");
    if (texts.emplace_back(embedder.encode(input.text())).is_truncated && !may_truncate) {
      throw ApiError(
          400,
          fmt::format("input {} is longer than this model's maximum context length of {} tokens. Shorten it, or "
                      "set 'truncate' to true.",
                      texts.size() - 1, embedder.most_tokens()),
          "context_length_exceeded", "input");
    }
  }
  const JsonTree list = {{"object", "list"}, {"model", request->model_name}, {"usage", token_usage(texts)}};
  submit_texts(request, std::move(texts), [=](std::span<const float> vectors) {
    JsonTree whole = list;
    for (size_t index = 0; index < vectors.size() / width; ++index) {
      std::vector<float> vector(&vectors[index * width], &vectors[index * width] + kept);
      if (kept < width) tasks::apply(tasks::Normalize(), vector);
      whole["data"].push_back({{"object", "embedding"},
                               {"index", index},
                               {"embedding", is_base64 ? JsonTree(as_base64(vector)) : JsonTree(vector)}});
    }
    return whole;
  });
}

void answer_rerank(const RequestPointer& request, const Field& body) {
  const tasks::Reranker& reranker = request->model->reranker();
  const std::string& query = body.at("query").text();
  const Field given = body.at("documents");
  if (given.json().empty() || given.json().size() > kMostEncodedTexts)
    given.refuse(fmt::format("must have from 1 to {} items.", kMostEncodedTexts));
  std::vector<std::string> documents;
  for (const Field& document : given.items())
    documents.push_back(document.is_text() ? document.text() : document.at("text").text());
  const size_t most = body.find("top_n") ? body.at("top_n").integer(1) : documents.size();
  const bool returns_documents = body.flag_or("return_documents", false);
  refuse_other_openai_fields(body);

  std::vector<text::EncodedText> pairs = reranker.encode(query, documents);
  std::vector<JsonTree> results;
  for (size_t index = 0; index < pairs.size(); ++index) {
    JsonTree& result = results.emplace_back(
        JsonTree{{"index", index}, {"relevance_score", 0}, {"truncated", pairs[index].is_truncated}});
    if (returns_documents) result["document"] = {{"text", documents[index]}};
  }
  const JsonTree list = {{"id", "rerank-" + random_id()},
                         {"object", "list"},
                         {"model", request->model_name},
                         {"usage", token_usage(pairs)}};
  submit_texts(
      request, std::move(pairs), [&reranker, list, most, unranked = std::move(results)](std::span<const float> logits) {
        std::vector<size_t> order = tasks::best_first(logits);
        order.resize(std::min(order.size(), most));
        JsonTree whole = list;
        for (const size_t index : order)
          whole["results"].emplace_back(unranked[index])["relevance_score"] = reranker.relevance_of(logits[index]);
        return whole;
      });
}

}  // namespace nybble::server
