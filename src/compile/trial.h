#pragma once

#include <memory>
#include <span>
#include <vector>

#include "compile/bind.h"

namespace nybble {

// Memory on which launches of one step can be tried: its real constants, and made-up activations.
class Trial {
 public:
  // Made-up integers would not be valid indices or positions.
  static bool is_possible(const Plan& plan, const BoundStep& bound);

  static int64_t bytes_for(const Plan& plan, const BoundStep& bound);

  // The first of `alike` is tried, with the weights of each in turn.
  Trial(const Program& program, const Plan& plan, std::span<BoundStep* const> alike, int64_t scratch_bytes);

  // Leaves the weights as a model's other layers would: out of the cores' own caches.
  void cool_weights();
  void run(const Launch& launch);

  // Whether a launch gives the same bits as the first that was asked about.
  bool agrees(const Launch& launch);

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
