#include "compile/trial.h"

#include <algorithm>
#include <cstring>

#include "base/cpu_features.h"
#include "base/memory.h"
#include "base/thread_pool.h"

namespace nybble {
namespace {

const Tensor* constant_of(const Program& program, const Plan& plan, const Use& use) {
  if (use.buffer == kAbsent || plan.buffers[use.buffer].space != Space::weights) return nullptr;
  return &program.weights[plan.buffers[use.buffer].index];
}

Tensor made_up_floats(const Shape& shape) {
  Tensor tensor = Tensor::zeros(DType::float32, shape);
  uint32_t state = 1;
  for (float& value : tensor.mutable_values<float>()) {
    state = state * 1664525 + 1013904223;
    value = static_cast<float>(static_cast<int32_t>(state)) * 0x1p-31f;
  }
  return tensor;
}

// For each thread.
int64_t cooling_bytes() { return 2 * level2_cache_bytes(); }

void fill_bytes(const Tensor& tensor, int byte) { std::memset(tensor.mutable_data(), byte, tensor.byte_size()); }

}  // namespace

bool Trial::is_possible(const Plan& plan, const BoundStep& bound) {
  return std::ranges::all_of(bound.step->reads, [&](const Use& use) {
    return use.buffer == kAbsent || use.type.dtype == DType::float32 ||
           plan.buffers[use.buffer].space == Space::weights;
  });
}

int64_t Trial::bytes_for(const Plan& plan, const BoundStep& bound) {
  const Problem& problem = bound.problem;
  int64_t bytes = bound.kernel.launch->scratch_bytes() + problem.threads * cooling_bytes();
  for (size_t i = 0; i < problem.inputs.size(); ++i) {
    if (problem.has_input(i) && plan.buffers[bound.step->reads[i].buffer].space != Space::weights)
      bytes += problem.inputs[i].size * problem.inputs[i].element_bytes();
  }
  for (const Operand& output : problem.outputs) bytes += 2 * output.size * output.element_bytes();
  return bytes;
}

Trial::Trial(const Program& program, const Plan& plan, std::span<BoundStep* const> alike, int64_t scratch_bytes)
    : threads_(alike[0]->problem.threads), scratch_(Tensor::zeros(DType::uint8, {scratch_bytes})) {
  const Step& step = *alike[0]->step;
  const Problem& problem = alike[0]->problem;
  for (size_t i = 0; i < step.reads.size(); ++i) {
    if (const Tensor* constant = constant_of(program, plan, step.reads[i])) {
      reads_.push_back(constant->data());
    } else {
      reads_.push_back(problem.has_input(i) ? inputs_.emplace_back(made_up_floats(problem.inputs[i].shape)).data()
                                            : nullptr);
    }
  }
  for (const Operand& output : problem.outputs)
    writes_.push_back(output.present ? outputs_.emplace_back(Tensor::zeros(output.dtype, output.shape)).mutable_data()
                                     : nullptr);

  if (!step.weights) return;
  for (const BoundStep* other : alike) {
    if (other->step->weights == step.weights && group_count(other->step->op) == group_count(step.op))
      weights_.push_back(constant_of(program, plan, other->step->reads[kWeightsInput])->data());
  }
  other_data_ = Tensor::zeros(DType::uint8, {threads_, cooling_bytes()});
}

void Trial::cool_weights() {
  if (weights_.empty()) return;
  reads_[kWeightsInput] = weights_[++turn_ % weights_.size()];
  const int64_t bytes = other_data_.shape()[1];
  parallel_for(threads_, threads_, [&](int64_t part, int) {
    for (int64_t i = 0; i < bytes; i += kAlignment) other_data_.mutable_data()[part * bytes + i] ^= std::byte{1};
  });
}

void Trial::run(const Launch& launch) { launch.run({reads_, writes_, scratch_.mutable_data()}); }

bool Trial::agrees(const Launch& launch) {
  if (!weights_.empty()) reads_[kWeightsInput] = weights_[0];
  // Otherwise a launch that wrote nothing would pass.
  for (const Tensor& output : outputs_) fill_bytes(output, 0xff);
  run(launch);
  if (expected_.empty()) {
    for (const Tensor& output : outputs_) {
      const Tensor& copy = expected_.emplace_back(Tensor::zeros(output.dtype(), output.shape()));
      std::memcpy(copy.mutable_data(), output.data(), output.byte_size());
    }
  }
  return std::ranges::equal(outputs_, expected_, [](const Tensor& a, const Tensor& b) {
    return std::memcmp(a.data(), b.data(), a.byte_size()) == 0;
  });
}

}  // namespace nybble
