#include "compile/host_trial.h"

#include <algorithm>
#include <cstring>

#include "base/memory.h"
#include "base/thread_pool.h"

namespace nybble {
namespace {

void fill_bytes(const Tensor& tensor, int byte) { std::memset(tensor.mutable_data(), byte, tensor.byte_size()); }

}  // namespace

HostTrial::HostTrial(const Program& program, const Plan& plan, std::span<BoundStep* const> alike, int64_t scratch_bytes)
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

void HostTrial::cool_weights() {
  if (weights_.empty()) return;
  reads_[kWeightsInput] = weights_[++turn_ % weights_.size()];
  const int64_t bytes = other_data_.shape()[1];
  parallel_for(threads_, threads_, [&](int64_t part, int) {
    for (int64_t i = 0; i < bytes; i += kAlignment) other_data_.mutable_data()[part * bytes + i] ^= std::byte{1};
  });
}

std::optional<double> HostTrial::run(const Launch& launch) {
  launch.run({reads_, writes_, scratch_.mutable_data()});
  return std::nullopt;
}

bool HostTrial::agrees(const Launch& launch) {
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
