#include "runtime/logits_runner.h"

#include <algorithm>
#include <utility>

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
    int64_t symbols[kPortSymbols] = {};
    SymbolBinder binder(ports, symbols);
    for (size_t index = 0; index < ports.inputs.size(); ++index)
      binder.bind(ports.inputs[index], checked_input(inputs, ports.inputs, index).shape());
    const Tensor& ids = checked_input(inputs, ports.inputs, ports.inputs.size() - 1);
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
  if (model_->options().memory_limit == 0) return checked;
  ShapesByName shapes;
  for (const auto& [name, tensor] : inputs) shapes[name] = tensor.shape();
  if (shapes != admitted_shapes_) model_->admit(shapes);
  admitted_shapes_ = std::move(shapes);
  return checked;
}

Sequence& LogitsRunner::fresh_sequence(std::span<const NamedTensor> inputs, int64_t entry, size_t slot) {
  if (model_->continues_texts()) {
    if (slot == sequences_.size()) sequences_.emplace_back(model_);
    sequences_[slot].restart();
    return sequences_[slot];
  }
  const Tensor& all = checked_input(inputs, model_->ports().inputs, 0);
  Shape shape = all.shape();
  const void* const elements = all.data() + entry * (all.byte_size() / std::exchange(shape[0], 1));
  if (slot == 0) sequences_.clear();
  return sequences_.emplace_back(model_,
                                 std::make_shared<Encoding>(Encoding{Tensor::borrow(all.dtype(), shape, elements)}));
}

void LogitsRunner::fill(std::span<const NamedTensor> inputs, const Tensor& ids, std::span<float> logits) {
  if (ids.size() == 0) return;
  const int64_t batch = ids.shape()[0];
  const int64_t length = ids.shape()[1];
  const int64_t logits_each = length * logits_shape_.back();
  const int64_t together = model_->sequences_run_together(batch, length);
  sequences_.reserve(together);
  for (int64_t first = 0; first < batch; first += together) {
    advances_.clear();
    for (int64_t index = first; index < std::min(batch, first + together); ++index) {
      Sequence& sequence = fresh_sequence(inputs, index, index - first);
      advances_.push_back({&sequence, std::span(tokens_).subspan(index * length, length),
                           logits.subspan(index * logits_each, logits_each)});
    }
    decoder_.advance(advances_);
  }
}

std::vector<NamedTensor> LogitsRunner::run(std::span<const NamedTensor> inputs) {
  const Tensor& ids = checked_ids(inputs);
  const Tensor logits = in_context(model_->source().name, [&] { return Tensor::zeros(DType::float32, logits_shape_); });
  fill(inputs, ids, logits.mutable_values<float>());
  return {{model_->outputs()[0].name, logits}};
}

void LogitsRunner::run(std::span<const NamedTensor> inputs, std::span<const NamedTensor> outputs) {
  const Tensor& ids = checked_ids(inputs);
  if (outputs.empty()) return;
  fill(inputs, ids, in_context(model_->source().name, [&] {
         check_names(outputs, model_->ports().outputs, "output");
         check_output(outputs[0], model_->ports().outputs[0], logits_shape_, inputs, outputs);
         return outputs[0].tensor.mutable_values<float>();
       }));
}

}  // namespace nybble::runtime
