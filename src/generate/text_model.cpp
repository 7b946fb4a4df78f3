#include "generate/text_model.h"

#include <algorithm>

#include "base/error.h"

namespace nybble::generate {
namespace {

// Related models often differ in a few special tokens, which costs only some guesses.
void require_same_tokens(const TextModel& target, const ModelSource& source) {
  constexpr int64_t kSamples = 500;
  const text::Tokenizer& ours = target.prompter->tokenizer();
  const text::Tokenizer theirs = text::Tokenizer::load(source);
  const int64_t samples = std::min(kSamples, ours.size());
  int64_t alike = 0;
  for (int64_t sample = 0; sample < samples; ++sample) {
    const auto token = static_cast<TokenId>(sample * ours.size() / samples);
    alike += ours.bytes_of(token) == theirs.bytes_of(token) ? 1 : 0;
  }
  if (alike < samples * 9 / 10) {
    fail("{}: its tokens are not those of {}. Choose a smaller model of the same family, or use --draft auto.",
         source.name, target.model->source().name);
  }
}

// Its answers are all checked, so only its speed matters: float weights get 4 bits.
Options draft_options(const runtime::Model& target) {
  const Options& given = target.options();
  return {.bits = 4,
          .backend = given.backend,
          .isa = given.isa,
          .threads = given.threads,
          .chunk = given.chunk,
          .memory = given.memory == MemoryMode::low ? MemoryMode::low : MemoryMode::normal,
          .cache = given.cache,
          .cache_dir = given.cache_dir,
          .device = given.device,
          .kv_bits = given.kv_bits};
}

std::shared_ptr<const runtime::Model> load_draft(const TextModel& target, const ModelSource& source) {
  require_same_tokens(target, source);
  auto draft = std::make_shared<const runtime::Model>(source, draft_options(*target.model));
  static_cast<void>(runtime::Sequence(draft));  // It refuses a model that cannot continue a text.
  return draft;
}

}  // namespace

TextSetup::TextSetup(const ModelSource& source) {
  if (source.kind == ModelSource::Kind::onnx)
    fail("{}: text cannot be generated from an ONNX file. Use the model's safetensors or GGUF version.", source.name);
  const auto own = std::make_shared<Prompter>(source);
  prompter = own;
  config = GenerationConfig::load(source);
  const text::Tokenizer& tokenizer = prompter->tokenizer();
  if (tokenizer.bos()) config.bos = tokenizer.bos();
  for (const TokenId token : tokenizer.end_tokens()) {
    if (std::ranges::count(config.end_tokens, token) == 0) config.end_tokens.push_back(token);
  }
  own->set_end_tokens(config.end_tokens);
  own->set_decoder_start(config.decoder_start);
}

TextModel::TextModel(TextSetup setup, std::shared_ptr<const runtime::Model> compiled, const OpenModel& open_draft)
    : TextSetup(std::move(setup)), model(std::move(compiled)), memory_limit(model->options().memory_limit) {
  if (!model->decoder())
    fail("{}: this model does not generate text. Name a language model, or use embed or run.", model->source().name);
  model->admit({});
  const std::string& name = model->options().draft;
  if (name == "auto" || name == "off") return;
  if (!model->continues_texts())
    fail("{}: a model with an encoder takes no draft model. Use --draft auto.", model->source().name);
  in_context("--draft", [&] { draft = load_draft(*this, open_draft(name)); });
  if (model->options().memory_limit == 0) return;
  const int64_t needed = model->forecast({}).needed_bytes + draft_bytes();
  in_context(model->source().name, [&] { model->platform().admit(needed, "--draft auto or a shorter --context"); });
}

int64_t TextModel::draft_bytes() const {
  if (!draft) return 0;
  const int64_t context = std::min(model->context(), draft->context());
  return draft->forecast({}).needed_bytes - draft->kv_bytes(draft->context()) + draft->kv_bytes(context);
}

}  // namespace nybble::generate
