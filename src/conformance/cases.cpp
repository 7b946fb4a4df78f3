#include "conformance/cases.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <cstring>
#include <random>

#include "base/elements.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/shape.h"
#include "ir/infer.h"
#include "plan/kv_cache.h"
#include "reference/backend.h"

namespace nybble::conformance {
namespace {

// Sanitizers do not see masked vector accesses, but the page after the end does.
Tensor fenced(DType dtype, const Shape& shape) {
  const int64_t page = sysconf(_SC_PAGESIZE);
  const int64_t bytes = element_count(shape) * static_cast<int64_t>(size_of(dtype));
  const int64_t length = round_up(bytes, page) + page;
  void* const mapping = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  std::byte* const fence = static_cast<std::byte*>(mapping) + length - page;
  std::memset(mapping, 0xff, length - page);
  NYBBLE_ASSERT(mprotect(fence, page, PROT_NONE) == 0);
  return Tensor::borrow(dtype, shape, static_cast<void*>(fence - bytes),
                        std::shared_ptr<void>(mapping, [length](void* start) { munmap(start, length); }));
}

Tensor fenced_copy(const Tensor& source) {
  Tensor copy = fenced(source.dtype(), source.shape());
  convert_elements(source.dtype(), source.data(), source.dtype(), copy.mutable_data(), source.size());
  return copy;
}

}  // namespace

int64_t state_floats_of(const Problem& problem) {
  const std::vector<Operand>& inputs = problem.inputs;
  if (std::holds_alternative<CachedConv>(problem.op))
    return short_conv_state_floats(inputs[CachedConv::kFilters].shape);
  if (!std::holds_alternative<Recurrence>(problem.op)) return 0;
  return recurrence_state_floats(inputs[Recurrence::kKeys].shape, inputs[Recurrence::kValues].shape);
}

Step make_step(const Case& test) {
  Step step = {.op = test.op};
  for (const std::optional<Tensor>& input : test.inputs) {
    step.reads.push_back(input ? Use{0, {input->dtype(), to_dims(input->shape())}} : Use());
  }
  if (test.weights) {
    step.weights = test.weights->format;
    Dims shape = {step.weights->shape.rows, step.weights->shape.channels};
    if (const auto* conv = std::get_if<Conv>(&test.op))
      shape.insert(shape.end(), conv->window.kernel.begin(), conv->window.kernel.end());
    step.reads[kWeightsInput] = {0, {DType::float32, shape}};
  }
  std::vector<const Type*> types;
  types.reserve(step.reads.size());
  for (const Use& use : step.reads) types.push_back(use.buffer == kAbsent ? nullptr : &use.type);
  std::vector<Requirement> none;
  Assumptions assumptions(none, "test");
  for (const Type& type : infer_types(test.op, types, assumptions)) step.writes.push_back({0, type});
  return step;
}

Problem problem_of(const Step& step, int threads) {
  DimEvaluator evaluate({});
  return make_problem(step, evaluate, threads);
}

std::vector<Tensor> run_launch(const Launch& launch, const Problem& problem,
                               const std::vector<std::optional<Tensor>>& inputs, std::optional<size_t> overwritten) {
  std::vector<Tensor> copies;
  std::vector<const std::byte*> reads;
  for (const std::optional<Tensor>& input : inputs) {
    copies.push_back(input ? fenced_copy(*input) : Tensor());
    reads.push_back(copies.back().data());
  }
  std::vector<Tensor> outputs;
  std::vector<std::byte*> writes;
  for (const Operand& output : problem.outputs) {
    outputs.push_back(overwritten && outputs.empty() ? copies[*overwritten] : fenced(output.dtype, output.shape));
    writes.push_back(outputs.back().mutable_data());
  }
  const Tensor scratch = fenced(DType::uint8, {round_up(launch.scratch_bytes(), kAlignment)});
  const bool uses_copy = problem.block_rows != 0 && launch.copy_bytes() > 0;
  const Tensor copy = fenced(DType::uint8, {uses_copy ? launch.copy_bytes() : 0});
  if (uses_copy) launch.make_copy(reads[kWeightsInput], copy.mutable_data());
  const int64_t state_floats = state_floats_of(problem);
  std::vector<KvCache> caches;
  for (int32_t sequence = 0; sequence < kCaseSequences && state_floats != 0; ++sequence) {
    const Tensor state = fenced(DType::float32, {state_floats});
    caches.emplace_back(CacheLayout::uniform({.layers = 1, .state_floats = state_floats}));
    caches.back().set_state({std::shared_ptr<void>(state.mutable_data(), [state](void*) {})});
  }
  std::vector<const KvCache*> of_sequences(caches.size());
  std::ranges::transform(caches, of_sequences.begin(), [](const KvCache& cache) { return &cache; });
  launch.run({reads, writes, scratch.mutable_data(), of_sequences, uses_copy ? copy.data() : nullptr});
  return outputs;
}

Tensor random_floats(const Shape& shape, uint32_t seed, float low, float high) {
  std::mt19937 generator(seed);
  Tensor tensor = Tensor::zeros(DType::float32, shape);
  for (float& value : tensor.mutable_values<float>())
    value = low + (high - low) * static_cast<float>(generator() >> 8) * 0x1p-24f;
  return tensor;
}

Tensor random_integers(DType dtype, const Shape& shape, uint32_t seed, int low, int high) {
  std::mt19937 generator(seed);
  Tensor tensor = Tensor::zeros(dtype, shape);
  for (int64_t i = 0; i < tensor.size(); ++i) {
    store_integer(dtype, tensor.mutable_data(), i, low + static_cast<int64_t>(generator() % (high - low + 1)));
  }
  return tensor;
}

std::vector<Tensor> run_reference(const Case& test) {
  const Step step = make_step(test);
  std::vector<std::optional<Tensor>> inputs = test.inputs;
  if (test.weights) inputs[kWeightsInput] = reference::backend().pack(step, *test.weights, 1).memory;
  const Problem problem = problem_of(step, 1);
  return run_launch(*reference::backend().bind({}, problem).launch, problem, inputs);
}

std::string difference(const Tensor& got, const Tensor& want, const Bound& bound) {
  if (got.dtype() != want.dtype() || got.shape() != want.shape()) return "the types differ";
  for (int64_t i = 0; i < got.size(); ++i) {
    const double a = load_double(got.dtype(), got.data(), i);
    const double b = load_double(want.dtype(), want.data(), i);
    if (a == b || (std::isnan(a) && std::isnan(b)) || (std::isfinite(b) && std::abs(a - b) <= bound(i, b))) continue;
    return fmt::format("element {} of {} is {}, not {} +- {}", i, shape_text(got.shape()), a, b, bound(i, b));
  }
  return "";
}

}  // namespace nybble::conformance
