#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/decoder.h"

namespace nybble::runtime {

// Runs a language model as `input_ids` [batch, length] -> `logits` [batch, length, vocabulary]. Errors name the model.
class LogitsRunner {
 public:
  LogitsRunner(std::shared_ptr<const Model> model, int threads);

  void observe(StepObserver observer) { decoder_.observe(std::move(observer)); }

  std::vector<NamedTensor> run(std::span<const NamedTensor> inputs);
  void run(std::span<const NamedTensor> inputs, std::span<const NamedTensor> outputs);

 private:
  const Tensor& checked_ids(std::span<const NamedTensor> inputs);
  void fill(const Tensor& ids, std::span<float> logits);

  std::shared_ptr<const Model> model_;
  Decoder decoder_;
  Shape logits_shape_;
  Shape admitted_shape_;
  std::vector<int32_t> tokens_;
  std::vector<Sequence> sequences_;
  std::vector<Advance> advances_;
};

}  // namespace nybble::runtime
