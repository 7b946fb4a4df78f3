#include "server/openai_fields.h"

#include "formats/text.h"
#include "server/served_model.h"

namespace nybble::server {
namespace {

std::map<TokenId, float> logit_biases(const Field& biases) {
  constexpr size_t kMostBiases = 4096;
  if (biases.object().size() > kMostBiases)
    biases.refuse(fmt::format("has more than {} tokens. Give fewer.", kMostBiases));
  std::map<TokenId, float> all;
  for (const auto& [key, bias] : biases.object().items()) {
    const uint64_t token = parse_unsigned(key).value_or(UINT64_MAX);
    if (token > INT32_MAX) biases.refuse("must have token ids as its keys.");
    all[static_cast<TokenId>(token)] = static_cast<float>(Field(bias, "logit_bias." + key).real(-100, 100));
  }
  return all;
}

// Chat completions put the name one level further down.
std::string chosen_name(const Field& choice) {
  choice.at("type").one_of({"function"});
  return choice.find("function").value_or(choice).at("name").text();
}

JsonTree token_json(const Logprobs::Entry& entry, const text::Tokenizer& tokenizer) {
  const std::string bytes = tokenizer.bytes_of(entry.token);
  return {{"token", bytes},
          {"logprob", std::max(entry.logprob, -9999.0F)},
          {"bytes", std::vector<uint8_t>(bytes.begin(), bytes.end())}};
}

}  // namespace

GenerationOrder completion_order(const Field& body) {
  GenerationOrder order = {.options = sampling_options(body), .is_streamed = body.flag_or("stream", false)};
  for (const char* key : {"max_tokens", "max_completion_tokens"}) {
    if (const auto value = body.find(key)) order.options.max_tokens = value->integer(0);
  }
  if (const auto value = body.find("n")) order.choices = value->integer(1, 128);
  if (const auto value = body.find("stop")) order.options.stop = stop_strings(*value);
  if (const auto value = body.find("logit_bias")) order.options.logit_bias = logit_biases(*value);
  if (const auto value = body.find("response_format")) read_format(*value, "json_schema", order.options);
  return order;
}

void refuse_other_openai_fields(const Field& body) {
  body.refuse_others({"user", "metadata", "store", "service_tier", "safety_identifier", "prompt_cache_key",
                      "prompt_cache_options", "prompt_cache_retention", "stream_options", "prediction",
                      "cache_prompt"});
}

void read_format(const Field& format, std::string_view holder, GenerateOptions& options) {
  const std::string& type = format.at("type").one_of({"text", "json_object", "json_schema"});
  if (type == "json_object") options.json_schema = R"({"type": "object"})";
  const std::optional<Field> schema =
      (type == "json_schema" && !holder.empty() ? format.at(holder) : format).find("schema");
  if (type == "json_schema" && !schema) format.refuse("has no 'schema'. Give one, or use the type json_object.");
  if (type != "text" && schema) options.json_schema = json_text(schema->json());
}

void read_tool_choice(const Field& body, Conversation& conversation) {
  TemplateOptions& options = conversation.options;
  options.parallel_tool_calls = body.flag_or("parallel_tool_calls", true);
  const std::optional<Field> choice = body.find("tool_choice");
  if (!choice) return;
  if (choice->is_text()) {
    options.tool_choice = choice->one_of({"auto", "none", "required"});
  } else if (choice->at("type").text() == "allowed_tools") {
    const Field allowed = choice->find("allowed_tools").value_or(*choice);
    options.tool_choice = allowed.at("mode").one_of({"auto", "required"});
    for (const Field& tool : allowed.at("tools").items()) options.allowed_tools.push_back(chosen_name(tool));
    if (options.allowed_tools.empty()) allowed.at("tools").refuse("must name a tool.");
  } else {
    conversation.require_call_of(chosen_name(*choice));
  }
}

std::vector<Field> texts_or_token_lists(const Field& given, size_t most) {
  if (!given.is_text() && (!given.is_list() || given.json().empty()))
    given.refuse("must be a string, a list of token ids, or a list of either.");
  if (given.is_text() || given.json().front().is_number()) return {given};
  if (given.json().size() > most) given.refuse(fmt::format("has more than {} items. Send fewer at once.", most));
  return given.items();
}

std::vector<TokenId> token_list(const Field& ids) {
  const auto is_id = [](const JsonTree& id) { return id.is_number_integer() && id >= 0 && id <= INT32_MAX; };
  if (!ids.is_list() || !std::ranges::all_of(ids.json(), is_id))
    ids.refuse("must be a string, or a list of token ids.");
  return ids.json();
}

JsonTree completion_usage(std::span<const Generation> answers, int64_t choices) {
  int64_t prompt = 0;
  int64_t cached = 0;
  int64_t generated = 0;
  int64_t reasoning = 0;
  for (int64_t index = 0; index < std::ssize(answers); ++index) {
    generated += std::ssize(answers[index].token_ids);
    reasoning += answers[index].reasoning_tokens;
    if (index % choices != 0) continue;
    prompt += answers[index].prompt_tokens;
    cached += answers[index].cached_tokens;
  }
  return {{"prompt_tokens", prompt},
          {"completion_tokens", generated},
          {"total_tokens", prompt + generated},
          {"prompt_tokens_details", {{"cached_tokens", cached}}},
          {"completion_tokens_details", {{"reasoning_tokens", reasoning}}}};
}

JsonTree logprobs_json(const Logprobs& logprobs, const text::Tokenizer& tokenizer) {
  JsonTree json = token_json(logprobs.chosen, tokenizer);
  JsonTree& others = json["top_logprobs"] = JsonTree::array();
  for (const Logprobs::Entry& entry : logprobs.likeliest) others.push_back(token_json(entry, tokenizer));
  return json;
}

CompletionReply::CompletionReply(const ApiRequest& request, const Field& body, int64_t choices,
                                 std::string_view id_prefix, std::string_view whole_type, std::string_view chunk_type)
    : tokenizer_(request.model->generator().prompter().tokenizer()),
      id_(std::string(id_prefix) + random_id()),
      model_(request.model_name),
      choices_(choices),
      sends_usage_(body.find("stream_options") && body.at("stream_options").flag_or("include_usage", false)),
      whole_type_(whole_type),
      chunk_type_(chunk_type) {}

JsonTree CompletionReply::envelope(std::string_view type, JsonTree choices) const {
  JsonTree json = {
      {"id", id_}, {"object", type}, {"created", created_}, {"model", model_}, {"choices", std::move(choices)}};
  if (sends_usage_) json["usage"] = nullptr;
  return json;
}

JsonTree CompletionReply::whole(std::span<const Generation> answers) {
  JsonTree choices;
  for (int64_t index = 0; index < std::ssize(answers); ++index) choices.push_back(whole_choice(index, answers[index]));
  JsonTree json = envelope(whole_type_, std::move(choices));
  json["usage"] = completion_usage(answers, choices_);
  return json;
}

std::string CompletionReply::events_for(int64_t answer, const Generation& piece) {
  std::string events;
  for (JsonTree& choice : chunk_choices(answer, piece))
    events += data_event(envelope(chunk_type_, JsonTree::array({std::move(choice)})));
  return events;
}

std::string CompletionReply::last_events(std::span<const Generation> answers) {
  JsonTree last = envelope(chunk_type_, JsonTree::array());
  last["usage"] = completion_usage(answers, choices_);
  return (sends_usage_ ? data_event(last) : "") + "data: [DONE]\n\n";
}

}  // namespace nybble::server
