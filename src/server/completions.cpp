// /v1/completions
#include <fmt/format.h>

#include "generate/logprobs.h"
#include "server/openai_fields.h"
#include "server/routes.h"
#include "server/served_model.h"
#include "text/utf8.h"

namespace nybble::server {
namespace {

// OpenAI's, for this route alone.
constexpr int64_t kUsualCompletionTokens = 16;
constexpr size_t kMostPrompts = 128;

class TextReply : public CompletionReply {
 public:
  // `echoes` has the text that goes before the answers to each prompt.
  TextReply(const ApiRequest& request, const Field& body, const GenerationOrder& order,
            const std::vector<std::string>& echoes)
      : CompletionReply(request, body, order.choices, "cmpl-", "text_completion", "text_completion"),
        has_logprobs_(order.options.logprobs) {
    for (const std::string& echo : echoes) answers_.insert(answers_.end(), order.choices, {echo});
  }

 private:
  struct AnswerState {
    std::string echo;
    int64_t offset = 0;  // In characters.
  };

  // As in OpenAI's, so that two parts of characters cannot have the same name.
  std::string token_name(TokenId token) const {
    std::string bytes = tokenizer_.bytes_of(token);
    if (text::valid_utf8_size(bytes) == bytes.size()) return bytes;
    return fmt::format("bytes:\\x{:02x}", fmt::join(std::vector<uint8_t>(bytes.begin(), bytes.end()), "\\x"));
  }

  JsonTree logprobs_of(const Generation& generation, int64_t& offset) const {
    if (!has_logprobs_) return nullptr;
    JsonTree json;
    for (const char* key : {"tokens", "token_logprobs", "top_logprobs", "text_offset"}) json[key] = JsonTree::array();
    for (const auto& [chosen, likeliest] : generation.logprobs) {
      JsonTree others = JsonTree::object();
      for (const Logprobs::Entry& entry : likeliest) others.emplace(token_name(entry.token), entry.logprob);
      others.emplace(token_name(chosen.token), chosen.logprob);
      json["tokens"].push_back(token_name(chosen.token));
      json["token_logprobs"].push_back(chosen.logprob);
      json["top_logprobs"].push_back(std::move(others));
      json["text_offset"].push_back(offset);
      offset += std::ranges::count_if(tokenizer_.bytes_of(chosen.token), std::not_fn(text::is_continuation_byte));
    }
    return json;
  }

  JsonTree whole_choice(int64_t index, const Generation& answer) override {
    AnswerState& state = answers_[index];
    const bool has_ended = answer.finish_reason != FinishReason::none;
    return {{"index", index},
            {"text", std::exchange(state.echo, {}) + answer.text},
            {"logprobs", logprobs_of(answer, state.offset)},
            {"finish_reason", has_ended ? JsonTree(name_of(answer.finish_reason)) : JsonTree()}};
  }

  std::vector<JsonTree> chunk_choices(int64_t index, const Generation& piece) override {
    std::vector<JsonTree> chunks;
    chunks.push_back(whole_choice(index, piece));
    return chunks;
  }

  bool has_logprobs_;
  std::vector<AnswerState> answers_;
};

}  // namespace

void answer_completions(const RequestPointer& request, const Field& body) {
  GenerationOrder order = completion_order(body);
  if (!order.options.max_tokens) order.options.max_tokens = kUsualCompletionTokens;
  if (const auto count = body.find("logprobs"); count && count->json() != false)
    order.options.logprobs = count->integer(0, generate::kMostLogprobs);
  const bool echoes_prompt = body.flag_or("echo", false);
  if (echoes_prompt && order.options.logprobs)
    body.at("echo").refuse("is not supported with 'logprobs'. Leave one out.");
  body.require_default("best_of", order.choices);
  const std::vector<Field> prompts = texts_or_token_lists(body.at("prompt"), kMostPrompts);
  refuse_other_openai_fields(body);

  const generate::Prompter& prompter = request->model->generator().prompter();
  std::vector<std::string> echoes;
  for (const Field& prompt : prompts) {
    order.prompts.push_back(prompt.is_text() ? prompter.prompt_for(prompt.text())
                                             : prompter.prompt_for(token_list(prompt)));
    std::string& echo = echoes.emplace_back();
    if (echoes_prompt)
      echo = prompt.is_text() ? prompt.text() : prompter.tokenizer().decode(order.prompts.back().tokens);
  }
  auto reply = std::make_unique<TextReply>(*request, body, order, echoes);
  start_generation(request, std::move(order), std::move(reply));
}

}  // namespace nybble::server
