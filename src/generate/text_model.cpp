#include "generate/text_model.h"

#include <algorithm>

#include "base/error.h"

namespace nybble::generate {

TextSetup::TextSetup(const ModelSource& source) {
  if (source.kind == ModelSource::Kind::onnx)
    fail("{}: text cannot be generated from an ONNX file. Use the model's safetensors or GGUF version.", source.name);
  prompter = std::make_shared<const Prompter>(source);
  config = GenerationConfig::load(source);
  const text::Tokenizer& tokenizer = prompter->tokenizer();
  if (tokenizer.bos()) config.bos = tokenizer.bos();
  for (const TokenId token : tokenizer.end_tokens()) {
    if (std::ranges::count(config.end_tokens, token) == 0) config.end_tokens.push_back(token);
  }
}

TextModel::TextModel(TextSetup setup, std::shared_ptr<const runtime::Model> compiled)
    : TextSetup(std::move(setup)), model(std::move(compiled)) {
  if (!model->decoder())
    fail("{}: this model does not generate text. Name a language model, or use embed or run.", model->source().name);
  model->admit({});
}

}  // namespace nybble::generate
