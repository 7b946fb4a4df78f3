#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/decoder.h"

namespace nybble::runtime {

// Runs a language model as `input_ids` [batch, length] -> `logits` [batch, length, vocabulary]. With an encoder,
// it takes that one's input, and `decoder_input_ids`. Errors name the model.
class LogitsRunner {
 public:
  LogitsRunner(std::shared_ptr<const Model> model, int threads);

  void observe(StepObserver observer) { decoder_.observe(std::move(observer)); }

  std::vector<NamedTensor> run(std::span<const NamedTensor> inputs);
  void run(std::span<const NamedTensor> inputs, std::span<const NamedTensor> outputs);

 private:
  const Tensor& checked_ids(std::span<const NamedTensor> inputs);
  Sequence& fresh_sequence(std::span<const NamedTensor> inputs, int64_t entry, size_t slot);
  void fill(std::span<const NamedTensor> inputs, const Tensor& ids, std::span<float> logits);

  std::shared_ptr<const Model> model_;
  Decoder decoder_;
  Shape logits_shape_;
  ShapesByName admitted_shapes_;
  std::vector<int32_t> tokens_;
  std::vector<Sequence> sequences_;
  std::vector<Advance> advances_;
};

}  // namespace nybble::runtime
