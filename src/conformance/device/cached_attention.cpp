// Attention with a KV cache on the device, and without one on tensor cores.
#include "conformance/attention.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/shape.h"
#include "conformance/device/suites.h"
#include "reference/backend.h"

namespace nybble::conformance {
namespace {

using Inputs = std::vector<std::optional<Tensor>>;

constexpr int kSequenceCount = 2;

// One row of a step.
struct Token {
  int32_t sequence;
  int32_t position;
};

Tensor rows_of(std::span<const Token> tokens, const std::function<Tensor(int32_t sequence)>& whole) {
  const int64_t width = whole(0).shape()[1];
  Tensor rows = Tensor::zeros(DType::float32, {std::ssize(tokens), width});
  for (int64_t row = 0; row < std::ssize(tokens); ++row) {
    std::memcpy(rows.mutable_data() + row * width * 4,
                whole(tokens[row].sequence).data() + tokens[row].position * width * 4, width * 4);
  }
  return rows;
}

// Two sequences whose pages alternate, backwards, in a pool that starts as NaN.
class CachedSequences {
 public:
  CachedSequences(DeviceSubject& subject, const Heads& heads, DType dtype, uint32_t seed)
      : subject_(subject), heads_(heads), dtype_(dtype) {
    const auto pages = static_cast<int32_t>(divide_up(heads.length, kPagePositions));
    std::vector<int32_t> table = {kSequenceCount, kSequenceCount + pages};
    for (int32_t sequence = 0; sequence < kSequenceCount; ++sequence) {
      inputs_[sequence] = random_inputs(heads, {heads.length}, seed + 10 * sequence);
      wanted_[sequence] = run_cached(reference::backend(), heads, inputs_[sequence], dtype, heads.length, 1);
      for (int32_t page = pages; page-- > 0;) table.push_back(page * kSequenceCount + sequence);
    }
    const KvLayout layout = {1, heads.keys, heads.size, dtype};
    pool_ =
        subject.to_device(random_integers(DType::uint8, {layout.page_bytes() * pages * kSequenceCount}, 0, 255, 255));
    table_ = subject.to_device(Tensor::from(table, {std::ssize(table)}));
  }

  void expect_right_step(std::span<const Token> tokens) const {
    Case test = {heads_.cached(0), Inputs(CachedAttention::kInputCount)};
    for (size_t i = 0; i < CachedAttention::kPositions; ++i) {
      if (inputs_[0][i])
        test.inputs[i] = rows_of(tokens, [&](int32_t sequence) { return inputs_[sequence][i].value(); });
    }
    std::vector<int32_t> positions;
    std::vector<int32_t> sequences;
    for (const Token& token : tokens) {
      positions.push_back(token.position);
      sequences.push_back(token.sequence);
    }
    test.inputs[CachedAttention::kPositions] = Tensor::from(positions, {std::ssize(tokens)});
    test.inputs[CachedAttention::kSequences] = Tensor::from(sequences, {std::ssize(tokens)});
    if (heads_.block > 0) {
      std::vector<int32_t> ends(tokens.size());
      std::ranges::transform(positions, ends.begin(), [&](int32_t position) { return heads_.end_of(position); });
      test.inputs[CachedAttention::kEnds] = Tensor::from(ends, {std::ssize(tokens)});
    }
    if (heads_.has_biases) test.inputs[CachedAttention::kBiases] = heads_.biases();
    if (heads_.has_sinks) test.inputs[CachedAttention::kSinks] = heads_.sinks();

    const Tensor want = rows_of(tokens, [&](int32_t sequence) { return wanted_[sequence]; });
    // The reference rounds to fp16 too, but a key near a tie may round the other way.
    const double bound = error_bound(heads_, kEpsilon) + (dtype_ == DType::float16 && heads_.pairs > 0 ? 0x1p-11 : 0);
    subject_.for_each_cached_method(test, {dtype_, pool_, table_}, [&](const MethodResult& result) {
      subject_.expect_close(result.outputs.at(0), want,
                            [&](int64_t, double) { return bound + kAttentionRoundings * result.rounding; });
    });
  }

 private:
  DeviceSubject& subject_;
  Heads heads_;
  DType dtype_;
  Inputs inputs_[kSequenceCount];
  Tensor wanted_[kSequenceCount];
  gpu::Region pool_;
  gpu::Region table_;
};

// Two prompts, and then single tokens.
void expect_right_sequences(DeviceSubject& subject, const Heads& heads, DType dtype, uint32_t seed) {
  const Note note(subject, fmt::format("{}, {}", heads.why, name_of(dtype)));
  const CachedSequences cached(subject, heads, dtype, seed);
  const auto length = static_cast<int32_t>(heads.length);
  std::vector<Token> prompts;
  for (int32_t sequence = 0; sequence < kSequenceCount; ++sequence) {
    for (int32_t position = 0; position < (heads.block > 0 ? length : length - 1 - sequence); ++position)
      prompts.push_back({sequence, position});
  }
  if (length > 1) {
    cached.expect_right_step(prompts);
    cached.expect_right_step(std::vector<Token>{{1, length - 2}});
  }
  cached.expect_right_step(std::vector<Token>{{1, length - 1}, {0, length - 1}});
}

void attention_sequences_share_steps_and_a_pool(DeviceSubject& subject) {
  uint32_t seed = 0;
  for (const Heads& heads : heads_with_a_cache()) {
    for (const DType dtype : {DType::float32, DType::float16}) {
      if (++seed % 9 == 4 || !subject.is_sample()) expect_right_sequences(subject, heads, dtype, seed);
    }
  }
}

bool has_attention_on_tensor_cores(DeviceSubject& subject) {
  return subject.backend().device().info().capability >= gpu::kAmpere;
}

void tensor_cores_attend_to_a_cache(DeviceSubject& subject) {
  if (!has_attention_on_tensor_cores(subject)) return;
  const WithSettings settings(subject, {.is_for_matrix_units = true});
  uint32_t seed = 0;
  for (const Heads& heads : kTensorCoreHeads) {
    if (++seed % 4 == 0 || !subject.is_sample()) expect_right_sequences(subject, heads, DType::float16, seed);
  }
}

// As when guesses are checked: each row must see those before it in the same step, across a tile's edge.
void tensor_cores_see_the_keys_of_their_own_step(DeviceSubject& subject) {
  if (!has_attention_on_tensor_cores(subject)) return;
  const WithSettings settings(subject, {.is_likeliest_only = true});
  const Heads heads = {"", 72, 2, 1, 16, 8};
  const CachedSequences cached(subject, heads, DType::float16, 1);
  for (int32_t first = 0; first < heads.length; first += 6) {
    std::vector<Token> tokens(12);
    for (int32_t row = 0; row < 12; ++row) tokens[row] = {row / 6, first + row % 6};
    cached.expect_right_step(tokens);
  }
}

void tensor_cores_attend_without_a_cache(DeviceSubject& subject) {
  if (!has_attention_on_tensor_cores(subject)) return;
  const WithSettings settings(subject, {.precision = Precision::low, .is_for_matrix_units = true});
  uint32_t seed = 0;
  for (const Heads& heads : {kHeads[2], kHeads[5], kTensorCoreHeads[0], kTensorCoreHeads[2]}) {
    if (++seed != 3 && subject.is_sample()) continue;
    const Note note(subject, heads.why);
    Case wide = {Attention{heads.plain().heads, seed % 2 == 0 ? Attention::kAll : 20, seed < 3 ? Attention::kAll : 3},
                 random_inputs(heads, {3, heads.length}, seed)};
    if (seed > 1) wide.inputs[Attention::kKeyMask] = random_integers(DType::boolean, {3, heads.length}, seed, 0, 1);
    Case test = wide;
    test.inputs[Attention::kValues] = wide.inputs[Attention::kValues].value().to(DType::float16);
    const Tensor want = run_reference(wide)[0];
    // Keys and values are rounded too.
    subject.for_each_method(test, [&](const MethodResult& result) {
      subject.expect_close(result.outputs.at(0), want,
                           [&](int64_t, double) { return (kAttentionRoundings + 2) * result.rounding; });
    });
  }
}

}  // namespace

std::vector<DeviceSuite> cached_attention_suites() {
  return {
      {"GpuAttention", "SequencesShareStepsAndAPool", attention_sequences_share_steps_and_a_pool},
      {"GpuMatrixUnits", "AttendToACache", tensor_cores_attend_to_a_cache},
      {"GpuMatrixUnits", "SeeTheKeysOfTheirOwnStep", tensor_cores_see_the_keys_of_their_own_step},
      {"GpuMatrixUnits", "AttendWithoutACache", tensor_cores_attend_without_a_cache},
  };
}

}  // namespace nybble::conformance
