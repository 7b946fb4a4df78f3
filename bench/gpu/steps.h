// The steps that are timed, from their descriptions.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "nybble/options.h"
#include "plan/problem.h"
#include "quant/weights.h"

namespace nybble::race {

struct TimedStep {
  std::string method;
  Problem problem;
  Precision precision = Precision::normal;
  std::vector<std::optional<Tensor>> inputs;
  std::optional<Tensor> kv_pages;  // Of one sequence, in order.
  int64_t least_bytes = 0;         // Beside weights, what must be read from memory or written to it.
};

// One of these, where a FORMAT is a GGUF type, or bits and a group as in 4/128:
//
//   linear FORMAT OUTPUTS DEPTH ROWS
//   conv FORMAT OUTPUTS CHANNELS BATCH SIDE KERNEL STRIDE      in fp16, as under --precision low
//   attention ROWS DEPTH                                       with Llama-8B's heads
//   norm layer|rms forward|backward f16|bf16|f32 ROWS LENGTH
TimedStep step_from(const std::string& description);

// Of a step that has some. A large matrix repeats itself, with a period that no row shares.
Weights random_weights(const std::string& description, const WeightShape& shape);

}  // namespace nybble::race
