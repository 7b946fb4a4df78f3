#include "bindings.h"
#include "calls.h"
#include "images.h"
#include "nybble/classifier.h"
#include "nybble/decoder.h"
#include "nybble/embedder.h"
#include "nybble/language_model.h"
#include "nybble/reranker.h"
#include "nybble/server.h"

namespace nybble::python {
namespace {

using MessageFields = std::vector<std::tuple<std::string, std::string, std::string, std::vector<Picture>>>;

std::vector<Message> messages_of(const MessageFields& fields) {
  std::vector<Message> messages;
  messages.reserve(fields.size());
  for (const auto& [role, content, extra, pictures] : fields) {
    Message& message = messages.emplace_back(Message{role, content, extra});
    for (const Picture& picture : pictures) message.images.push_back(image_of(picture.input));
  }
  return messages;
}

nb::object fields_of(const std::optional<Generation>& generation) {
  if (!generation) return nb::none();
  nb::list calls;
  for (const ToolCall& call : generation->tool_calls)
    calls.append(nb::make_tuple(call.name, text_of(call.arguments), call.index));
  nb::list logprobs;
  for (const auto& [chosen, likeliest] : generation->logprobs) {
    nb::dict others;
    for (const auto& [token, logprob] : likeliest) others[nb::int_(token)] = logprob;
    logprobs.append(nb::make_tuple(chosen.logprob, others));
  }
  return nb::make_tuple(
      generation->text, generation->token_ids, name_of(generation->finish_reason),
      nb::make_tuple(generation->prompt_tokens, generation->cached_tokens, generation->drafted_tokens),
      nb::make_tuple(text_of(generation->reasoning), text_of(generation->content)), calls, logprobs);
}

Stream continue_text(const LanguageModel& model, const std::string& prompt, const Settings& settings) {
  const auto options = parsed<GenerateOptions>(settings);
  return without_gil([&] { return model.stream(prompt, options); });
}

Stream continue_tokens(const LanguageModel& model, const std::vector<TokenId>& prompt, const Settings& settings) {
  return model.stream_from_tokens(prompt, parsed<GenerateOptions>(settings));
}

Stream answer(const LanguageModel& model, const MessageFields& fields, const Settings& settings) {
  GenerateOptions options;
  TemplateOptions chat;
  apply_settings(settings, options, chat);
  return without_gil([&] { return model.stream_chat(messages_of(fields), options, chat); });
}

// It takes the streams over, so that an error stops them all, whoever still refers to them.
nb::list finish_all(const std::vector<Stream*>& given) {
  std::vector<Stream> streams;
  streams.reserve(given.size());
  for (Stream* stream : given) streams.push_back(std::move(*stream));
  nb::list results;
  for (const Generation& result : without_gil([&] { return Stream::finish_all(streams); }))
    results.append(fields_of(result));
  return results;
}

void bind_generation(nb::module_& module) {
  nb::class_<Stream>(module, "Stream")
      .def("next", [](Stream& stream) { return fields_of(without_gil([&] { return stream.next(); })); })
      .def("close", [](Stream& stream) { const Stream closed = std::move(stream); })
      .def_static("finish_all", finish_all);

  nb::class_<LanguageModel>(module, "Engine")
      .def_static("of", [](const Model& model) { return without_gil([&] { return LanguageModel(model); }); })
      .def("continue_text", continue_text)
      .def("continue_tokens", continue_tokens)
      .def("answer", answer)
      .def("context", &LanguageModel::context);
}

void bind_tokenizer(nb::module_& module) {
  nb::class_<Tokenizer>(module, "Tokenizer")
      .def_static("load",
                  [](const nb::bytes& path) {
                    const std::string source = string_of(path);
                    return without_gil([&] { return Tokenizer::load(source); });
                  })
      .def_static("of", [](const Model& model) { return without_gil([&] { return Tokenizer(model); }); })
      .def("encode", [](const Tokenizer& tokenizer, std::string_view text,
                        bool add_special) { return without_gil([&] { return tokenizer.encode(text, add_special); }); })
      .def("decode", [](const Tokenizer& tokenizer, const std::vector<TokenId>& ids,
                        bool spell_special) { return text_of(tokenizer.decode(ids, spell_special)); })
      .def("render",
           [](const Tokenizer& tokenizer, const MessageFields& fields, const Settings& settings) {
             const auto options = parsed<TemplateOptions>(settings);
             const ChatPrompt prompt = without_gil([&] { return tokenizer.render(messages_of(fields), options); });
             return std::pair(prompt.text, prompt.token_ids);
           })
      .def("size", &Tokenizer::size);
}

void bind_embedder(nb::module_& module) {
  nb::class_<Embedder>(module, "Embedder")
      .def_static("of",
                  [](const Model& model, const Settings& settings) {
                    const auto options = parsed<EmbedOptions>(settings);
                    return without_gil([&] { return Embedder(model, options); });
                  })
      .def("embed",
           [](const Embedder& embedder, const std::vector<std::string>& texts) {
             const Embeddings embeddings = without_gil([&] { return embedder.embed(texts); });
             return std::pair(embeddings.vectors, embeddings.truncated);
           })
      .def("max_tokens", &Embedder::max_tokens);

  nb::class_<TextClassifier>(module, "TextClassifier")
      .def_static("of",
                  [](const Model& model, const Settings& settings) {
                    const auto options = parsed<ClassifyOptions>(settings);
                    return without_gil([&] { return TextClassifier(model, options); });
                  })
      .def("classify",
           [](const TextClassifier& classifier, const std::vector<std::string>& texts) {
             return label_fields(without_gil([&] { return classifier.classify(texts); }));
           })
      .def("max_tokens", &TextClassifier::max_tokens);

  nb::class_<Reranker>(module, "Reranker")
      .def_static("of", [](const Model& model) { return without_gil([&] { return Reranker(model); }); })
      .def("rerank",
           [](const Reranker& reranker, const std::string& query, const std::vector<std::string>& documents) {
             const Ranking ranking = without_gil([&] { return reranker.rerank(query, documents); });
             return std::pair(Tensor::from(ranking.scores, {std::ssize(documents)}), ranking.truncated);
           })
      .def("max_tokens", &Reranker::max_tokens);
}

void bind_server(nb::module_& module) {
  nb::class_<Server>(module, "Server")
      .def_static("start",
                  [](const std::vector<nb::bytes>& given, const Settings& settings) {
                    std::vector<std::string> models(given.size());
                    std::ranges::transform(given, models.begin(), string_of);
                    Options options;
                    ServerOptions serving;
                    apply_settings(settings, options, serving);
                    // Its threads must never wait for the interpreter, which may be waiting for them.
                    serving.on_log = [logs = serving.log_requests](const std::string& line) {
                      if (logs) std::fprintf(stderr, "nybble: %s\n", line.c_str());
                    };
                    return without_gil([&] { return Server(models, options, serving); });
                  })
      .def("port", &Server::port)
      .def("url", &Server::url)
      .def("close", [](Server& server) {
        Server closing = std::move(server);
        const nb::gil_scoped_release released;
        closing.drain();
      });
}

void bind_decoder(nb::module_& module) {
  nb::class_<Sequence>(module, "Sequence")
      .def(nb::init<const Model&>())
      .def("fork", &Sequence::fork)
      .def("truncate", &Sequence::truncate)
      .def("tokens", &Sequence::tokens);

  nb::class_<Decoder>(module, "Decoder")
      .def_static("of", [](const Model& model) { return without_gil([&] { return Decoder(model); }); })
      .def("advance", [](Decoder& decoder, Sequence& sequence, const std::vector<TokenId>& tokens, int64_t rows) {
        return without_gil([&] { return decoder.advance(sequence, tokens, rows); });
      });
}

}  // namespace

void bind_text(nb::module_& module) {
  bind_tokenizer(module);
  bind_generation(module);
  bind_embedder(module);
  bind_server(module);
  bind_decoder(module);
}

}  // namespace nybble::python
