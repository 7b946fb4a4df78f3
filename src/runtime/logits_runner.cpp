#include "runtime/logits_runner.h"

#include <algorithm>

#include "base/error.h"
#include "runtime/input_shapes.h"
#include "runtime/tensor_checks.h"

namespace nybble::runtime {

LogitsRunner::LogitsRunner(std::shared_ptr<const Model> model, int threads)
    : model_(std::move(model)), decoder_(model_, threads) {}

const Tensor& LogitsRunner::checked_ids(std::span<const NamedTensor> inputs) {
  const Tensor& checked = in_context(model_->source().name, [&]() -> const Tensor& {
    const Plan& ports = model_->ports();
    check_names(inputs, ports.inputs, "input");
    const Tensor& ids = checked_input(inputs, ports.inputs, 0);
    int64_t symbols[2] = {};
    SymbolBinder(ports, symbols).bind(ports.inputs[0], ids.shape());
    model_->check_length(ids.shape()[1]);

    const DecoderInfo& info = model_->decoder().value();
    tokens_.clear();
    for (const int64_t token : ids.values<int64_t>()) {
      check_token(info, token);
      tokens_.push_back(static_cast<int32_t>(token));
    }
    logits_shape_.assign({ids.shape()[0], ids.shape()[1], info.vocabulary});
    return ids;
  });
  if (model_->options().memory_limit != 0 && checked.shape() != admitted_shape_) {
    model_->admit({{model_->inputs()[0].name, checked.shape()}});
    admitted_shape_ = checked.shape();
  }
  return checked;
}

void LogitsRunner::fill(const Tensor& ids, std::span<float> logits) {
  if (ids.size() == 0) return;
  const int64_t batch = ids.shape()[0];
  const int64_t length = ids.shape()[1];
  const int64_t logits_each = length * logits_shape_.back();
  const int64_t together = model_->sequences_run_together(batch, length);
  while (std::ssize(sequences_) < together) sequences_.emplace_back(model_);
  for (int64_t first = 0; first < batch; first += together) {
    advances_.clear();
    for (int64_t index = first; index < std::min(batch, first + together); ++index) {
      Sequence& sequence = sequences_[index - first];
      sequence.restart();
      advances_.push_back({&sequence, std::span(tokens_).subspan(index * length, length),
                           logits.subspan(index * logits_each, logits_each)});
    }
    decoder_.advance(advances_);
  }
}

std::vector<NamedTensor> LogitsRunner::run(std::span<const NamedTensor> inputs) {
  const Tensor& ids = checked_ids(inputs);
  const Tensor logits = in_context(model_->source().name, [&] { return Tensor::zeros(DType::float32, logits_shape_); });
  fill(ids, logits.mutable_values<float>());
  return {{model_->outputs()[0].name, logits}};
}

void LogitsRunner::run(std::span<const NamedTensor> inputs, std::span<const NamedTensor> outputs) {
  const Tensor& ids = checked_ids(inputs);
  if (outputs.empty()) return;
  fill(ids, in_context(model_->source().name, [&] {
         check_names(outputs, model_->ports().outputs, "output");
         check_output(outputs[0], model_->ports().outputs[0], logits_shape_, inputs, outputs);
         return outputs[0].tensor.mutable_values<float>();
       }));
}

}  // namespace nybble::runtime
