#include "llm/text_model.h"

#include "base/error.h"

namespace nybble::llm {

TextSetup::TextSetup(const ModelSource& source) {
  if (source.kind == ModelSource::Kind::onnx)
    fail("{}: text cannot be generated from an ONNX file. Use the model's safetensors or GGUF version.", source.name);
  prompter = std::make_shared<const Prompter>(source);
  config = GenerationConfig::load(source);
  const text::Tokenizer& tokenizer = prompter->tokenizer();
  if (tokenizer.bos()) config.bos = tokenizer.bos();
  config.end_tokens.insert(config.end_tokens.end(), tokenizer.end_tokens().begin(), tokenizer.end_tokens().end());
}

TextModel::TextModel(TextSetup setup, std::shared_ptr<const runtime::Model> compiled)
    : TextSetup(std::move(setup)), model(std::move(compiled)) {
  if (!model->decoder())
    fail("{}: this model does not generate text. Name a language model, or use embed or run.", model->source().name);
  model->admit({});
}

}  // namespace nybble::llm
