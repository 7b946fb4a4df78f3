#include "calibrate/sensitivity.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/elements.h"
#include "base/thread_pool.h"

namespace nybble::calibration {
namespace {

// The exact model's outputs for one sample, against which others are judged.
class Judge {
 public:
  Judge(State exact, bool gives_logits, int threads) : exact_(std::move(exact)), threads_(threads) {
    if (!gives_logits) return;
    const Tensor& logits = exact_.values.begin()->second;
    probabilities_.resize(logits.size());
    for_each_row(logits, [&](int64_t first, int64_t size) {
      const std::span<const float> row = logits.values<float>().subspan(first, size);
      const float largest = std::ranges::max(row);
      double total = 0;
      for (int64_t i = 0; i < size; ++i) total += probabilities_[first + i] = std::exp(row[i] - largest);
      for (int64_t i = 0; i < size; ++i) probabilities_[first + i] /= static_cast<float>(total);
    });
  }

  double loss_of(const State& state) const {
    double loss = 0;
    for (const auto& [value, want] : exact_.values) {
      const Tensor& got = state.values.at(value);
      if (got.shape() != want.shape()) {
        loss += 1;
      } else if (is_float(want.dtype())) {
        loss += probabilities_.empty() ? relative_square(got, want) : divergence(got, want);
      }
    }
    return std::isfinite(loss) ? loss : 1;
  }

 private:
  void for_each_row(const Tensor& logits, FunctionRef<void(int64_t first, int64_t size)> visit) const {
    const int64_t size = logits.shape().back();
    parallel_for(threads_, logits.size() / size, [&](int64_t row, int) { visit(row * size, size); });
  }

  static double relative_square(const Tensor& got, const Tensor& want) {
    const std::vector<float> ours = to_vector<float>(got);
    const std::vector<float> theirs = to_vector<float>(want);
    double error = 0;
    double square = 0;
    for (size_t i = 0; i < ours.size(); ++i) {
      if (!std::isfinite(theirs[i])) continue;
      error += static_cast<double>(ours[i] - theirs[i]) * (ours[i] - theirs[i]);
      square += static_cast<double>(theirs[i]) * theirs[i];
    }
    return square > 0 ? error / square : 0;
  }

  // To second order, the KL divergence is half the variance of the logits' change.
  double divergence(const Tensor& got, const Tensor& want) const {
    const float* const ours = got.values<float>().data();
    const float* const theirs = want.values<float>().data();
    std::vector<double> variances(want.size() / want.shape().back());
    for_each_row(want, [&](int64_t first, int64_t size) {
      double mean = 0;
      double square = 0;
      for (int64_t i = first; i < first + size; ++i) {
        const double change = ours[i] - theirs[i];
        mean += probabilities_[i] * change;
        square += probabilities_[i] * change * change;
      }
      variances[first / size] = std::max(square - mean * mean, 0.0);
    });
    return std::accumulate(variances.begin(), variances.end(), 0.0) / 2 / static_cast<double>(variances.size());
  }

  State exact_;
  int threads_;
  std::vector<float> probabilities_;
};

// Takes the probes of some subjects through the model together, so that each block is compiled once for them all.
class ProbeSweep {
 public:
  ProbeSweep(const Probing& probing, std::span<const State> samples, size_t first, size_t end)
      : probing_(probing), exact_(samples.begin(), samples.end()), first_(first), streams_(end - first) {}

  void run(std::span<double> losses, FunctionRef<void()> count_step) {
    const size_t last = probing_.plan.blocks.size() - 1;
    for (size_t block = 0; block < last; ++block) {
      const std::unique_ptr<PartRunner> plain = compile(block, {});
      for (size_t stream = 0; stream < streams_.size(); ++stream) {
        const std::unique_ptr<PartRunner> own = start_block(stream, block);
        for (State& state : streams_[stream]) state = (own ? own : plain)->run(state);
        if (!streams_[stream].empty()) count_step();
      }
      for (State& state : exact_) state = plain->run(state);
    }

    // Outputs can be large, so they are judged one at a time.
    const std::unique_ptr<PartRunner> plain = compile(last, {});
    std::vector<std::unique_ptr<PartRunner>> own(streams_.size());
    for (size_t stream = 0; stream < streams_.size(); ++stream) own[stream] = start_block(stream, last);
    for (size_t sample = 0; sample < exact_.size(); ++sample) {
      const Judge judge(plain->run(exact_[sample]), probing_.gives_logits, probing_.settings.threads);
      for (size_t stream = 0; stream < streams_.size(); ++stream) {
        const State outputs = (own[stream] ? own[stream] : plain)->run(streams_[stream][sample]);
        losses[first_ + stream] += judge.loss_of(outputs) / static_cast<double>(exact_.size());
        count_step();
      }
    }
  }

 private:
  std::unique_ptr<PartRunner> compile(size_t index, const runtime::FinishedMatrices& finished) const {
    const Block& block = probing_.plan.blocks[index];
    return std::make_unique<PartRunner>(probing_.settings, block.begin, block.end, block.outputs, finished);
  }

  // Null unless the block uses the stream's subject.
  std::unique_ptr<PartRunner> start_block(size_t stream, size_t block) {
    const Subject& subject = probing_.plan.subjects[first_ + stream];
    if (block == subject.blocks.front()) streams_[stream] = exact_;
    if (!std::ranges::binary_search(subject.blocks, block)) return nullptr;
    return compile(block, probing_.probes[first_ + stream]);
  }

  const Probing& probing_;
  std::vector<State> exact_;
  size_t first_;
  std::vector<std::vector<State>> streams_;
};

}  // namespace

std::vector<double> measure_losses(const Probing& probing, std::span<const State> samples,
                                   FunctionRef<void(double)> progress) {
  const std::vector<Subject>& subjects = probing.plan.subjects;
  size_t steps = 0;
  for (const Subject& subject : subjects)
    steps += probing.plan.blocks.size() - 1 - subject.blocks.front() + samples.size();
  double done = 0;
  std::vector<double> losses(subjects.size());
  for (size_t first = 0; first < subjects.size(); first += probing.most_streams) {
    ProbeSweep(probing, samples, first, std::min<size_t>(subjects.size(), first + probing.most_streams))
        .run(losses, [&] { progress(++done / static_cast<double>(steps)); });
  }
  return losses;
}

}  // namespace nybble::calibration
