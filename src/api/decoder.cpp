#include "nybble/decoder.h"

#include "base/error.h"
#include "runtime/decoder.h"

namespace nybble {

Sequence::Sequence(const Model& model) : sequence_(std::make_unique<runtime::Sequence>(model.model_)) {}
Sequence::Sequence(std::unique_ptr<runtime::Sequence> sequence) : sequence_(std::move(sequence)) {}
Sequence::Sequence(Sequence&&) noexcept = default;
Sequence& Sequence::operator=(Sequence&&) noexcept = default;
Sequence::~Sequence() = default;

Sequence Sequence::fork() const { return Sequence(std::make_unique<runtime::Sequence>(*sequence_)); }

void Sequence::truncate(int64_t length) {
  if (length < 0) fail("a sequence cannot be cut to {} tokens. Give the number to keep.", length);
  sequence_->truncate(length);
}

const std::vector<TokenId>& Sequence::tokens() const { return sequence_->tokens(); }

Decoder::Decoder(const Model& model, const SessionOptions& options)
    : model_(model.model_), decoder_(std::make_unique<runtime::Decoder>(model_, options.threads)) {
  model_->admit({});
}
Decoder::Decoder(std::shared_ptr<const runtime::Model> model, std::unique_ptr<runtime::Decoder> decoder)
    : model_(std::move(model)), decoder_(std::move(decoder)) {}
Decoder::Decoder(Decoder&&) noexcept = default;
Decoder& Decoder::operator=(Decoder&&) noexcept = default;
Decoder::~Decoder() = default;

Tensor Decoder::advance(Sequence& sequence, std::vector<TokenId> tokens, int64_t logit_rows) {
  return advance({{&sequence, std::move(tokens), logit_rows}}).front();
}

std::vector<Tensor> Decoder::advance(const std::vector<Advance>& advances) {
  std::vector<Tensor> logits;
  std::vector<runtime::Advance> steps;
  for (const auto& [sequence, tokens, logit_rows] : advances) {
    if (sequence == nullptr || !sequence->sequence_) fail("an Advance has no sequence. Give each one.");
    if (logit_rows < 0 || logit_rows > std::ssize(tokens))
      fail("{} new tokens cannot give {} rows of logits. Ask for at most one for each.", tokens.size(), logit_rows);
    logits.push_back(Tensor::zeros(DType::float32, {logit_rows, model_->decoder()->vocabulary}));
    steps.push_back({sequence->sequence_.get(), tokens, logits.back().mutable_values<float>()});
  }
  decoder_->cancellation().run(model_->source().name, [&] { decoder_->advance(steps); });
  return logits;
}

Decoder Decoder::clone() const { return {model_, decoder_->clone()}; }
bool Decoder::cancel() { return decoder_->cancellation().cancel(); }

}  // namespace nybble
