#include "gpu/harness.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <utility>

#include "base/elements.h"
#include "base/error.h"
#include "base/shape.h"
#include "gpu/devices.h"
#include "gpu/forwarding_device.h"
#include "gpu/limited_device.h"

namespace nybble::test {
namespace {

using gpu::Candidate;
using gpu::Region;

constexpr int kFiller = 0xff;

GpuSettings g_settings;
std::set<const gpu::Kernel*> g_gpu_kernels_run;

std::shared_ptr<const gpu::Device> device_under_test() {
  static const std::shared_ptr<const gpu::Device> device = [] {
    const char* const backend = std::getenv("NYBBLE_TEST_BACKEND");
    const char* const index = std::getenv("NYBBLE_TEST_DEVICE");
    auto opened = gpu::open_device(*gpu::find_driver(backend != nullptr ? backend : "opencl"),
                                   index != nullptr ? std::atoi(index) : gpu::kBestDevice);
    fmt::print("Device: {}, {}\n", opened->info().name, opened->info().driver);
    return opened;
  }();
  return device;
}

// Backends with other options share what has been compiled.
class RememberingDevice final : public gpu::ForwardingDevice {
 public:
  using ForwardingDevice::ForwardingDevice;

  std::shared_ptr<const gpu::Code> compile(const std::string& text, const std::string& entry) const override {
    std::shared_ptr<const gpu::Code>& code = codes_[text];
    if (!code) code = ForwardingDevice::compile(text, entry);
    return code;
  }

 private:
  mutable std::map<std::string, std::shared_ptr<const gpu::Code>> codes_;
};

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

std::vector<Candidate> candidates_to_run(const gpu::Method& method, const Problem& problem) {
  const gpu::Target& target = gpu_backend().target();
  std::vector<Candidate> ranked = gpu::ranked_candidates(method, problem, target);
  std::erase_if(ranked,
                [](const Candidate& candidate) { return !candidate.kernel->name.starts_with(g_settings.only); });
  std::vector<Candidate> chosen;
  for (const Candidate& usual : ranked) {
    if (!is_sample_run()) {
      chosen.push_back(usual);
      if (const std::optional<Candidate> other = next_alternative(usual, problem)) chosen.push_back(*other);
    } else if (!g_gpu_kernels_run.contains(usual.kernel) || is_compiled(usual.recipe(problem, target).value())) {
      chosen.push_back(usual);
    }
  }
  if (chosen.empty() && !ranked.empty()) chosen.push_back(ranked.front());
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

}  // namespace

WithGpuSettings::WithGpuSettings(const GpuSettings& settings) : earlier_(std::exchange(g_settings, settings)) {}
WithGpuSettings::~WithGpuSettings() { g_settings = earlier_; }

const gpu::GpuBackend& gpu_backend() {
  static auto& backends = *new std::map<GpuSettings, std::unique_ptr<gpu::GpuBackend>>;
  static const auto& shared =
      *new std::shared_ptr<const gpu::Device>(std::make_shared<RememberingDevice>(device_under_test()));
  const GpuSettings key = {g_settings.precision, g_settings.memory, g_settings.limits};
  std::unique_ptr<gpu::GpuBackend>& backend = backends[key];
  if (!backend) {
    backend = std::make_unique<gpu::GpuBackend>(key.limits.empty() ? shared : gpu::limit_device(shared, key.limits),
                                                key.precision, key.memory);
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

void for_each_launch(const gpu::Method& method, const Problem& problem,
                     const std::function<void(const Candidate&, const gpu::DeviceLaunch&)>& visit) {
  int count = 0;
  for (Candidate candidate : candidates_to_run(method, problem)) {
    std::unique_ptr<const gpu::DeviceLaunch> launch = gpu_backend().make_launch(candidate, problem);
    for (const Candidate& other : gpu::other_groups(candidate, problem, gpu_backend().target())) {
      if (!launch && other.group_size < candidate.group_size)
        launch = gpu_backend().make_launch(candidate = other, problem);
    }
    if (!launch) continue;
    SCOPED_TRACE(fmt::format("{} in groups of {}", candidate.variant().kernel, candidate.group_size));
    g_gpu_kernels_run.insert(candidate.kernel);
    visit(candidate, *launch);
    ++count;
  }
  EXPECT_TRUE(count > 0 || !g_settings.only.empty()) << "no kernel of " << method.name;
}

void for_each_method(const Case& test, const std::function<void(const MethodResult&)>& check) {
  const gpu::GpuBackend& backend = gpu_backend();
  Step step = step_as_planned(test);
  const std::optional<Choice> choice = backend.choose(step);
  ASSERT_TRUE(choice.has_value()) << "no method";
  step.method = choice->method;

  gpu::StepRegions regions;
  if (test.weights) {
    const PackedWeights packed = backend.pack(step, *test.weights, 2);
    step.weights = packed.format;
    EXPECT_EQ(static_cast<int64_t>(packed.memory.byte_size()), backend.packed_bytes(step));
    regions.weights = backend.upload(step, packed.memory);
  }
  Problem problem = problem_of(step, 1);
  if (g_settings.has_half_output) problem.outputs[0].dtype = DType::float16;
  if (problem.writes_nothing()) return;
  for (size_t i = 0; i < test.inputs.size(); ++i) {
    const std::optional<Tensor>& input = test.inputs[i];
    if (input) problem.inputs[i].dtype = input->dtype();
    regions.inputs.push_back(input ? at_an_offset(*input) : Region());
  }
  for_each_launch(gpu::method_named(step.method), problem,
                  [&](const Candidate& candidate, const gpu::DeviceLaunch& launch) {
                    static std::map<const gpu::Kernel*, int> runs;
                    const bool is_second_way = runs[candidate.kernel]++ % 4 % 3 != 0;
                    check({candidate.kernel->name,
                           run_on_device(launch, problem, regions, test, choice->overwritable_inputs, is_second_way)});
                  });
}

const std::set<const gpu::Kernel*>& gpu_kernels_run() { return g_gpu_kernels_run; }

}  // namespace nybble::test
