#pragma once

#include <memory>
#include <span>
#include <vector>

#include "compile/trial.h"

namespace nybble {

// Launches agree only if they give the same bits.
class HostTrial final : public Trial {
 public:
  // The first of `alike` is tried, with the weights of each in turn.
  HostTrial(const Program& program, const Plan& plan, std::span<BoundStep* const> alike, int64_t scratch_bytes);

  void cool_weights() override;
  std::optional<double> run(const Launch& launch) override;
  bool agrees(const Launch& launch) override;

 private:
  int threads_;
  std::vector<Tensor> inputs_;
  std::vector<Tensor> outputs_;
  std::vector<Tensor> expected_;
  std::vector<const std::byte*> reads_;
  std::vector<std::byte*> writes_;
  std::vector<const std::byte*> weights_;
  size_t turn_ = 0;
  Tensor scratch_;
  Tensor other_data_;
};

}  // namespace nybble
