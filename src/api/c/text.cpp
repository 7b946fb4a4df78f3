// The C interface's language models and embeddings.
#include "api/c/handles.h"

// NOLINTBEGIN(readability-identifier-naming)
struct nybble_generation {
  nybble::Generation generation;
};

struct nybble_sequence {
  nybble::Sequence sequence;
  nybble::Decoder decoder;
};
// NOLINTEND(readability-identifier-naming)

namespace nybble::c_api {
namespace {

LanguageModel language_model_of(const nybble_model* model) {
  return required(model, "model")->language_model.with(model->model);
}

NamedTensor truncated_indices(const std::vector<size_t>& indices) {
  return {"truncated", Tensor::from(indices, {std::ssize(indices)}).to(DType::int64)};
}

nybble_status stream(const nybble_options* options, nybble_piece_callback on_piece, void* context,
                     nybble_generation** generation, FunctionRef<Generation(const GenerateOptions&)> generate) {
  nybble_generation* result = nullptr;
  const nybble_status status = create(&result, [&] {
    bool is_stopped = false;
    GenerateOptions streaming = or_default(options).generation;
    streaming.should_stop = [&] { return is_stopped; };
    streaming.on_piece = [&](const Generation& piece) {
      if (on_piece != nullptr && !is_stopped && !piece.text.empty())
        is_stopped = on_piece(context, piece.text.c_str(), piece.text.size()) != 0;
    };
    return generate(streaming);
  });
  if (generation != nullptr) *generation = std::exchange(result, nullptr);
  delete result;
  return status;
}

}  // namespace

NYBBLE_BEGIN_C_FUNCTIONS

nybble_status nybble_generate(const nybble_model* model, const char* prompt, const nybble_options* options,
                              nybble_piece_callback on_piece, void* context, nybble_generation** generation) {
  return stream(options, on_piece, context, generation, [&](const GenerateOptions& streaming) {
    return language_model_of(model).generate(required(prompt, "prompt"), streaming);
  });
}

nybble_status nybble_generate_batch(const nybble_model* model, const char* const* prompts, size_t count,
                                    const nybble_options* options, nybble_generation** generations) {
  return guarded([&] {
    if (count > 0) std::fill_n(required(generations, "the place for the results"), count, nullptr);
    const LanguageModel language_model = language_model_of(model);
    std::vector<Stream> streams;
    streams.reserve(count);
    for (const char* const prompt : list_of(prompts, count, "prompts"))
      streams.push_back(language_model.stream(required(prompt, "a prompt"), or_default(options).generation));
    std::vector<std::unique_ptr<nybble_generation>> handles;
    handles.reserve(count);
    for (Generation& result : Stream::finish_all(streams))
      handles.push_back(std::make_unique<nybble_generation>(nybble_generation{std::move(result)}));
    for (size_t i = 0; i < count; ++i) generations[i] = handles[i].release();
  });
}

nybble_status nybble_chat(const nybble_model* model, const char* const* roles, const char* const* contents,
                          size_t count, const nybble_options* options, nybble_piece_callback on_piece, void* context,
                          nybble_generation** generation) {
  return stream(options, on_piece, context, generation, [&](const GenerateOptions& streaming) {
    std::vector<Message> messages(count);
    for (size_t i = 0; i < count; ++i) {
      messages[i].role = required(required(roles, "roles")[i], "a role");
      if (const char* const content = required(contents, "contents")[i]) {
        messages[i].content = content;
      } else {
        messages[i].extra = R"({"content": null})";
      }
    }
    return language_model_of(model).chat(messages, streaming, or_default(options).chat);
  });
}

nybble_status nybble_chat_images(const nybble_model* model, const char* messages, const nybble_image* images,
                                 size_t count, const nybble_options* options, nybble_piece_callback on_piece,
                                 void* context, nybble_generation** generation) {
  return stream(options, on_piece, context, generation, [&](const GenerateOptions& streaming) {
    std::vector<Image> decoded;
    for (const ImageInput& input : image_inputs(images, count)) decoded.push_back(image_of(input));
    return language_model_of(model).chat_json(required(messages, "messages"), streaming, or_default(options).chat,
                                              decoded);
  });
}

nybble_status nybble_chat_json(const nybble_model* model, const char* messages, const nybble_options* options,
                               nybble_piece_callback on_piece, void* context, nybble_generation** generation) {
  return nybble_chat_images(model, messages, nullptr, 0, options, on_piece, context, generation);
}

const char* nybble_generation_text(const nybble_generation* generation) {
  return generation != nullptr ? generation->generation.text.c_str() : "";
}

const int32_t* nybble_generation_tokens(const nybble_generation* generation, size_t* count) {
  if (count != nullptr) *count = generation != nullptr ? generation->generation.token_ids.size() : 0;
  return generation != nullptr ? generation->generation.token_ids.data() : nullptr;
}

const char* nybble_generation_finish_reason(const nybble_generation* generation) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the names are literals.
  return generation != nullptr ? name_of(generation->generation.finish_reason).data() : "";
}

int64_t nybble_generation_prompt_tokens(const nybble_generation* generation) {
  return generation != nullptr ? generation->generation.prompt_tokens : 0;
}

int64_t nybble_generation_cached_tokens(const nybble_generation* generation) {
  return generation != nullptr ? generation->generation.cached_tokens : 0;
}

int64_t nybble_generation_drafted_tokens(const nybble_generation* generation) {
  return generation != nullptr ? generation->generation.drafted_tokens : 0;
}

const char* nybble_generation_reasoning(const nybble_generation* generation) {
  return generation != nullptr ? generation->generation.reasoning.c_str() : "";
}

const char* nybble_generation_content(const nybble_generation* generation) {
  return generation != nullptr ? generation->generation.content.c_str() : "";
}

const char* nybble_generation_tool_call(const nybble_generation* generation, size_t index, const char** arguments) {
  const bool exists = generation != nullptr && index < generation->generation.tool_calls.size();
  if (arguments != nullptr) *arguments = exists ? generation->generation.tool_calls[index].arguments.c_str() : nullptr;
  return exists ? generation->generation.tool_calls[index].name.c_str() : nullptr;
}

int32_t nybble_generation_logprob(const nybble_generation* generation, size_t position, size_t rank, float* logprob) {
  if (generation == nullptr || position >= generation->generation.logprobs.size()) return -1;
  const auto& [chosen, likeliest] = generation->generation.logprobs[position];
  if (rank > likeliest.size()) return -1;
  const Logprobs::Entry& entry = rank == 0 ? chosen : likeliest[rank - 1];
  if (logprob != nullptr) *logprob = entry.logprob;
  return entry.token;
}

void nybble_generation_free(nybble_generation* generation) { delete generation; }

nybble_status nybble_embed(const nybble_model* model, const char* const* texts, size_t count,
                           const nybble_options* options, nybble_tensors** results) {
  return create(results, [&] {
    const std::vector<std::string> all = texts_of(texts, count, "texts");
    const auto [vectors, truncated] =
        required(model, "model")->embedder.with(model->model, or_default(options).embedding).embed(all);
    return std::vector{NamedTensor{"vectors", vectors}, truncated_indices(truncated)};
  });
}

nybble_status nybble_rerank(const nybble_model* model, const char* query, const char* const* documents, size_t count,
                            nybble_tensors** results) {
  return create(results, [&] {
    const auto [scores, truncated] = required(model, "model")
                                         ->reranker.with(model->model)
                                         .rerank(required(query, "query"), texts_of(documents, count, "documents"));
    return std::vector{NamedTensor{"scores", Tensor::from(scores, {std::ssize(scores)})}, truncated_indices(truncated)};
  });
}

nybble_status nybble_sequence_create(const nybble_model* model, nybble_sequence** sequence) {
  return create(sequence,
                [&] { return nybble_sequence{Sequence(required(model, "model")->model), Decoder(model->model)}; });
}

void nybble_sequence_free(nybble_sequence* sequence) { delete sequence; }

nybble_status nybble_sequence_fork(const nybble_sequence* sequence, nybble_sequence** fork) {
  return create(fork, [&] {
    return nybble_sequence{required(sequence, "sequence")->sequence.fork(), sequence->decoder.clone()};
  });
}

const int32_t* nybble_sequence_tokens(const nybble_sequence* sequence, size_t* count) {
  if (count != nullptr) *count = sequence != nullptr ? sequence->sequence.tokens().size() : 0;
  return sequence != nullptr ? sequence->sequence.tokens().data() : nullptr;
}

nybble_status nybble_sequences_advance(const nybble_advance* advances, size_t count, nybble_tensors** results) {
  return create(results, [&] {
    std::vector<Advance> steps;
    steps.reserve(count);
    for (const nybble_advance& advance : list_of(advances, count, "advances")) {
      const std::span<const int32_t> ids = list_of(advance.tokens, advance.count, "tokens");
      steps.push_back(
          {&required(advance.sequence, "sequence")->sequence, {ids.begin(), ids.end()}, advance.logit_rows});
    }
    std::vector<NamedTensor> logits;
    if (count == 0) return logits;
    for (Tensor& tensor : advances->sequence->decoder.advance(steps)) logits.push_back({"logits", std::move(tensor)});
    return logits;
  });
}

nybble_status nybble_sequence_advance(nybble_sequence* sequence, const int32_t* tokens, size_t count,
                                      int64_t logit_rows, nybble_tensors** results) {
  const nybble_advance advance = {sequence, tokens, count, logit_rows};
  return nybble_sequences_advance(&advance, 1, results);
}

nybble_status nybble_sequence_truncate(nybble_sequence* sequence, int64_t length) {
  return guarded([&] { required(sequence, "sequence")->sequence.truncate(length); });
}

NYBBLE_END_C_FUNCTIONS
}  // namespace nybble::c_api
