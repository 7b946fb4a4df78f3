// Sorts a step's choices by expert, and runs a linear layer's kernel on each expert's rows. Those kernels give a row
// the same bits in any company, and an expert that no row chose is never read.
#include "plan/experts.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "cpu/kernels/kernels.h"
#include "cpu/kernels/launch.h"
#include "ir/indexing.h"

namespace nybble::cpu::experts {
namespace {

// The rows that the linear layers are bound for. Between them lie the counts at which another kernel is the fastest.
constexpr auto kCapacities = std::to_array<int64_t>({1, 8, 128});
// With fewer experts than this for each thread, they take turns, and the threads share each.
constexpr int64_t kExpertsPerThread = 4;

const Method& method_of(const Step& linear, const Target& target) { return *method_for(linear, target); }

int64_t stride_of(const Step& linear, const Target& target) {
  return expert_stride(method_of(linear, target).packed_bytes(linear, target));
}

class SortedExperts final : public Launch {
 public:
  SortedExperts(const Problem& problem, const Target& target)
      : experts_(std::get<Experts>(problem.op).experts),
        choices_(problem.inputs[Experts::kChoices].size),
        choices_per_input_(problem.outputs[0].shape[1] / problem.inputs[Experts::kX].shape[1]),
        channels_(problem.inputs[Experts::kX].shape[2]),
        outputs_(problem.outputs[0].shape[2]),
        most_rows_(std::min(problem.outputs[0].shape[0], kCapacities.back())),
        threads_(std::min(experts_, choices_) >= kExpertsPerThread * problem.threads ? problem.threads : 1),
        scratch_(threads_),
        ends_(scratch_.add_shared<int64_t>(experts_ + 1)),
        sorted_(scratch_.add_shared<int64_t>(choices_)),
        batches_(scratch_.add_shared<Batch>(experts_ + choices_ / most_rows_)),
        x_(scratch_.add_private<float>(most_rows_ * channels_)),
        y_(scratch_.add_private<float>(most_rows_ * outputs_)) {
    int64_t linear_scratch = 0;
    for (const int64_t capacity : kCapacities) {
      const Step step = expert_step(std::get<Experts>(problem.op), problem.weights.value(),
                                    problem.has_input(Experts::kBias), std::min(capacity, most_rows_));
      Problem linear = typical_problem(step);
      linear.threads = problem.threads / threads_;
      linears_.push_back(likeliest_kernel(method_of(step, target), linear, target).bind(linear, target));
      linear_scratch = std::max(linear_scratch, linears_.back()->scratch_bytes());
      if (capacity < most_rows_) continue;
      stride_ = stride_of(step, target);
      break;
    }
    linear_scratch_ = scratch_.add_private<std::byte>(linear_scratch);
  }

  int64_t scratch_bytes() const override { return scratch_.bytes(); }

  void run(const Arguments& arguments) const override {
    const std::span<const Batch> batches = sort_into_batches(arguments);
    parallel_for(threads_, std::ssize(batches),
                 [&](int64_t task, int slot) { multiply(arguments, batches[task], slot); });
  }

 private:
  struct Batch {
    int64_t expert;
    std::span<const int64_t> choices;
  };

  std::span<const Batch> sort_into_batches(const Arguments& arguments) const {
    const auto* const chosen = arguments.input<int32_t>(Experts::kChoices);
    // Each expert's start at first, which becomes its end as its choices are placed.
    const std::span ends(scratch_.get(arguments, ends_), experts_ + 1);
    std::ranges::fill(ends, 0);
    for (int64_t choice = 0; choice < choices_; ++choice) ++ends[checked_row(chosen[choice], experts_) + 1];
    std::partial_sum(ends.begin(), ends.end(), ends.begin());
    int64_t* const sorted = scratch_.get(arguments, sorted_);
    for (int64_t choice = 0; choice < choices_; ++choice) sorted[ends[chosen[choice]]++] = choice;

    Batch* const batches = scratch_.get(arguments, batches_);
    size_t count = 0;
    for (int64_t expert = 0, first = 0; expert < experts_; ++expert) {
      while (first < ends[expert]) {
        const int64_t rows = std::min(ends[expert] - first, most_rows_);
        std::construct_at(batches + count++, Batch{expert, std::span(sorted + first, rows)});
        first += rows;
      }
    }
    return {batches, count};
  }

  void multiply(const Arguments& arguments, const Batch& batch, int slot) const {
    const int64_t rows = std::ssize(batch.choices);
    const auto fitting = std::ranges::lower_bound(kCapacities, rows) - kCapacities.begin();
    float* const x = scratch_.get(arguments, x_, slot);
    float* const y = scratch_.get(arguments, y_, slot);
    for (int64_t row = 0; row < rows; ++row) {
      std::copy_n(arguments.input<float>(Experts::kX) + batch.choices[row] / choices_per_input_ * channels_, channels_,
                  x + row * channels_);
    }
    // Threads that share a layer round all its rows first, wanted or not.
    if (threads_ == 1)
      std::fill(x + rows * channels_, x + std::min(kCapacities[fitting], most_rows_) * channels_, 0.0f);

    const auto* const bias = arguments.input<float>(Experts::kBias);
    const std::array inputs = {
        reinterpret_cast<const std::byte*>(x), arguments.inputs[Experts::kWeights] + batch.expert * stride_,
        reinterpret_cast<const std::byte*>(bias != nullptr ? bias + batch.expert * outputs_ : nullptr)};
    const std::array outputs = {reinterpret_cast<std::byte*>(y)};
    linears_[fitting]->run({.inputs = inputs,
                            .outputs = outputs,
                            .scratch = scratch_.get(arguments, linear_scratch_, slot),
                            .wanted_rows = rows});
    for (int64_t row = 0; row < rows; ++row)
      std::copy_n(y + row * outputs_, outputs_, arguments.output<float>() + batch.choices[row] * outputs_);
  }

  int64_t experts_;
  int64_t choices_;
  int64_t choices_per_input_;
  int64_t channels_;
  int64_t outputs_;
  int64_t most_rows_;
  int threads_;  // That take batches.
  int64_t stride_ = 0;
  std::vector<LaunchPtr> linears_;
  Scratch scratch_;
  Scratch::Shared<int64_t> ends_;
  Scratch::Shared<int64_t> sorted_;
  Scratch::Shared<Batch> batches_;
  Scratch::Private<float> x_;
  Scratch::Private<float> y_;
  Scratch::Private<std::byte> linear_scratch_;
};

}  // namespace

bool supports(const Step& step, const Target& target) {
  return std::holds_alternative<Experts>(step.op) && step.weights && method_for(expert_step(step), target) != nullptr;
}

PackedWeights pack(const Step& step, const Weights& weights, const Target& target, int threads) {
  return pack_experts(step, weights, [&](const Step& linear, const Weights& matrix) {
    return method_of(linear, target).pack(linear, matrix, target, threads);
  });
}

int64_t packed_bytes(const Step& step, const Target& target) {
  return std::get<Experts>(step.op).experts * stride_of(expert_step(step), target);
}

LaunchPtr bind(const Problem& problem, const Target& target) {
  return std::make_unique<SortedExperts>(problem, target);
}

}  // namespace nybble::cpu::experts
