#include "gpu/harness.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>

#include "base/elements.h"
#include "base/error.h"
#include "base/shape.h"
#include "conformance/layers.h"
#include "gpu/test_device.h"

namespace nybble::test {
namespace {

using gpu::Candidate;
using gpu::Region;

constexpr int kFiller = 0xff;

GpuSettings g_settings;
std::map<const gpu::Kernel*, int> g_gpu_runs;

gpu::Queue& test_queue() {
  static auto& queues = *new std::map<const gpu::GpuBackend*, std::unique_ptr<gpu::Queue>>;
  std::unique_ptr<gpu::Queue>& queue = queues[&gpu_backend()];
  if (!queue) queue = gpu_backend().device().make_queue(false);
  return *queue;
}

Tensor filler_bytes(int64_t count) {
  Tensor bytes = Tensor::zeros(DType::uint8, {count});
  std::memset(bytes.mutable_data(), kFiller, count);
  return bytes;
}

// The start of a larger buffer, if the device allows one.
Region guarded(int64_t bytes) {
  constexpr int64_t kGuardBytes = 1024;
  const int64_t largest = gpu_backend().device().info().largest_buffer;
  return to_device(filler_bytes(std::max(bytes, std::min(bytes + kGuardBytes, largest)))).part(0, bytes);
}

// As in an arena. It ends with its buffer, so that Oclgrind sees a read past it.
Region at_an_offset(const Tensor& tensor) {
  const gpu::DeviceInfo& info = gpu_backend().device().info();
  const auto bytes = static_cast<int64_t>(tensor.byte_size());
  const int64_t offset = bytes + info.alignment <= info.largest_buffer ? info.alignment : 0;
  Region region = to_device(filler_bytes(offset + bytes)).part(offset, bytes);
  test_queue().write(region, tensor.data());
  test_queue().finish();
  return region;
}

void expect_intact_guard(const Region& region) {
  if (!region.memory) return;
  const int64_t count = region.memory->bytes() - region.bytes;
  const Tensor guard = from_device(Region::whole(region.memory).part(region.bytes, count), DType::uint8, {count});
  EXPECT_EQ(std::ranges::count(guard.values<uint8_t>(), kFiller), count) << "a kernel wrote past its buffer";
}

bool is_compiled(const gpu::Recipe& recipe) {
  return std::ranges::all_of(recipe.dispatches, [](const gpu::Dispatch& dispatch) {
    return dispatch.groups == 0 || gpu_backend().library().has(dispatch.source);
  });
}

// Another choice of images, or of work-group, each time that it is asked.
std::optional<Candidate> next_alternative(const Candidate& usual, const Problem& problem) {
  static std::map<const gpu::Kernel*, size_t> turns;
  const size_t turn = turns[usual.kernel]++;
  const std::vector<Candidate> images = gpu::other_images(usual, problem, gpu_backend().target());
  const std::vector<Candidate> groups = gpu::other_groups(usual, problem, gpu_backend().target());
  const std::vector<Candidate>& list = (turn % 2 == 0 && !images.empty()) || groups.empty() ? images : groups;
  if (list.empty()) return std::nullopt;
  return list[(images.empty() ? turn : turn / 2) % list.size()];
}

// True for the first few cases of a test that need a compilation, and for some of the rest.
bool is_in_sample() {
  constexpr int kFirstCases = 3;
  constexpr int kStride = 11;
  static std::map<const testing::TestInfo*, int> counts;
  const int count = counts[testing::UnitTest::GetInstance()->current_test_info()]++;
  return count < kFirstCases || count % kStride == 0;
}

std::vector<Candidate> candidates_to_run(std::vector<Candidate> ranked, const Problem& problem) {
  const auto runs_of = [](const Candidate& candidate) { return g_gpu_runs[candidate.kernel]; };
  std::ranges::stable_sort(ranked, {}, runs_of);
  std::vector<Candidate> chosen;
  const bool wants_every_kernel =
      std::string_view(testing::UnitTest::GetInstance()->current_test_suite()->name()) == "GpuEveryKernel";
  int compilations = is_sample_run() ? 0 : 2;
  for (const Candidate& usual : ranked) {
    const bool is_free = is_compiled(usual.recipe(problem, gpu_backend().target()).value());
    if (is_free || (runs_of(usual) == 0 && wants_every_kernel) || compilations-- > 0) chosen.push_back(usual);
  }
  const auto* attention = std::get_if<Attention>(&problem.op);
  const bool needs_every_case = attention != nullptr && attention->has_cache();
  if (is_sample_run())
    return chosen.empty() && (is_in_sample() || needs_every_case) ? std::vector{ranked.front()} : chosen;
  static int turn = 0;
  const std::optional<Candidate> other = ++turn % 3 == 0 ? next_alternative(ranked.front(), problem) : std::nullopt;
  if (other) chosen.push_back(*other);
  return chosen;
}

// Under Precision::low, an fp16 input stands for a float32 one that is stored so.
Step step_as_planned(Case test) {
  for (std::optional<Tensor>& input : test.inputs) {
    if (input && input->dtype() == DType::float16 && g_settings.precision == Precision::low)
      input = input->to(DType::float32);
  }
  return make_step(test);
}

std::vector<Tensor> run_on_device(const gpu::DeviceLaunch& launch, const Problem& problem, gpu::StepRegions regions,
                                  const Case& test, uint32_t overwritable_inputs, bool is_second_way) {
  for (const Operand& output : problem.outputs)
    regions.outputs.push_back(guarded(output.size * output.element_bytes()));
  for (size_t i = 0; i < test.inputs.size() && i < 32 && is_second_way; ++i) {
    const std::optional<Tensor>& input = test.inputs[i];
    if ((overwritable_inputs >> i & 1) == 0 || !input || input->dtype() != problem.outputs[0].dtype ||
        input->shape() != problem.outputs[0].shape)
      continue;
    test_queue().write(regions.outputs[0], input->data());
    regions.inputs[i] = regions.outputs[0];
    break;
  }
  regions.scratch = guarded(launch.scratch_bytes());
  regions.fault = to_device(Tensor::zeros(DType::uint8, {gpu::kFaultBytes}));
  if (is_second_way && launch.recipe().derived.bytes > 0) {
    regions.derived = guarded(launch.recipe().derived.bytes);
    test_queue().run(launch.deriving_calls(regions));
  }
  std::vector<gpu::Call> calls;
  launch.add_calls(regions, calls);
  test_queue().run(calls);
  launch.check_fault(from_device(regions.fault, DType::int32, {gpu::kFaultBytes / 4}).values<int32_t>());

  std::vector<Tensor> outputs;
  for (size_t i = 0; i < problem.outputs.size(); ++i) {
    outputs.push_back(from_device(regions.outputs[i], problem.outputs[i].dtype, problem.outputs[i].shape));
    expect_intact_guard(regions.outputs[i]);
  }
  expect_intact_guard(regions.scratch);
  expect_intact_guard(regions.derived);
  return outputs;
}

void for_each_launch(const gpu::Method& method, const Problem& problem,
                     const std::function<void(const Candidate&, const gpu::DeviceLaunch&)>& visit) {
  std::vector<Candidate> ranked = gpu::ranked_candidates(method, problem, gpu_backend().target());
  ASSERT_FALSE(ranked.empty()) << "no kernel of " << method.name;
  for (Candidate candidate :
       g_settings.is_likeliest_only ? std::vector{ranked[0]} : candidates_to_run(ranked, problem)) {
    std::unique_ptr<const gpu::DeviceLaunch> launch = gpu_backend().make_launch(candidate, problem);
    for (const Candidate& other : gpu::other_groups(candidate, problem, gpu_backend().target())) {
      if (!launch && other.group_size < candidate.group_size)
        launch = gpu_backend().make_launch(candidate = other, problem);
    }
    ASSERT_TRUE(launch) << candidate.kernel->name << " fits in no work-group";
    SCOPED_TRACE(fmt::format("{} in groups of {}", candidate.variant().kernel, candidate.group_size));
    ++g_gpu_runs[candidate.kernel];
    visit(candidate, *launch);
  }
}

}  // namespace

WithGpuSettings::WithGpuSettings(const GpuSettings& settings) : earlier_(std::exchange(g_settings, settings)) {}
WithGpuSettings::~WithGpuSettings() { g_settings = earlier_; }

const gpu::GpuBackend& gpu_backend() {
  static auto& backends = *new std::map<GpuSettings, std::unique_ptr<gpu::GpuBackend>>;
  const GpuSettings key = {g_settings.precision, g_settings.memory, g_settings.limits};
  std::unique_ptr<gpu::GpuBackend>& backend = backends[key];
  if (!backend) {
    backend = std::make_unique<gpu::GpuBackend>(device_under_test(key.limits), key.precision, key.memory);
  }
  return *backend;
}

Region to_device(const Tensor& tensor) {
  Region region = Region::whole(gpu_backend().device().allocate(static_cast<int64_t>(tensor.byte_size())));
  test_queue().write(region, tensor.data());
  test_queue().finish();
  return region;
}

Tensor from_device(const Region& region, DType dtype, const Shape& shape) {
  Tensor tensor = Tensor::zeros(dtype, shape);
  NYBBLE_ASSERT(static_cast<int64_t>(tensor.byte_size()) == region.bytes);
  test_queue().read(tensor.mutable_data(), region);
  test_queue().finish();
  return tensor;
}

bool is_offered(const Case& test) { return gpu_backend().choose(make_step(test)).has_value(); }
bool is_gpu_under_test() { return true; }

void for_each_method(const Case& test, const std::function<void(const MethodResult&)>& check) {
  for_each_cached_method(test, {}, check);
}

void for_each_cached_method(const Case& test, const DeviceCache& cache,
                            const std::function<void(const MethodResult&)>& check) {
  const gpu::GpuBackend& backend = gpu_backend();
  Step step = step_as_planned(test);
  const std::optional<Choice> choice = backend.choose(step);
  ASSERT_TRUE(choice.has_value()) << "no method";
  step.method = choice->method;

  gpu::StepRegions regions = {.kv_pages = cache.pages, .page_table = cache.table};
  if (test.weights) {
    const PackedWeights packed = backend.pack(step, *test.weights, 2);
    step.weights = packed.format;
    EXPECT_EQ(static_cast<int64_t>(packed.memory.byte_size()), backend.packed_bytes(step));
    regions.weights = backend.upload(step, packed.memory);
  }
  Problem problem = problem_of(step, 1);
  problem.cache_dtype = cache.dtype;
  if (g_settings.has_half_output) problem.outputs[0].dtype = DType::float16;
  if (problem.writes_nothing()) return;
  for (size_t i = 0; i < test.inputs.size(); ++i) {
    const std::optional<Tensor>& input = test.inputs[i];
    if (input) problem.inputs[i].dtype = input->dtype();
    regions.inputs.push_back(input ? at_an_offset(*input) : Region());
  }
  for_each_launch(gpu::method_named(step.method), problem,
                  [&](const Candidate& candidate, const gpu::DeviceLaunch& launch) {
                    const bool is_second_way = g_gpu_runs[candidate.kernel] % 4 >= 2;
                    check({candidate.kernel->name,
                           run_on_device(launch, problem, regions, test, choice->overwritable_inputs, is_second_way)});
                  });
}

void expect_right_layer(const Case& test, const Weights& weights) {
  const Tensor want = run_reference(test)[0];
  for_each_method(test, [&](const MethodResult& result) {
    const double bound = error_bound(test, weights, result.method);
    EXPECT_TRUE(is_close(result.outputs.at(0), want, [=](int64_t, double) { return bound; }));
  });
}

void expect_every_kernel_to_have_run(std::string_view method) {
  for (const gpu::Kernel* kernel : gpu::method_named(method).kernels()) {
    const bool is_possible = gpu_backend().device().info().has_subgroups || !kernel->name.ends_with("subgroups");
    EXPECT_TRUE(g_gpu_runs[kernel] > 0 || !is_possible) << kernel->name;
  }
}

}  // namespace nybble::test
