#include "conformance/device/subject.h"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <utility>

#include "base/elements.h"
#include "base/error.h"
#include "base/shape.h"
#include "conformance/layers.h"
#include "gpu/forwarding_device.h"
#include "gpu/limited_device.h"

namespace nybble::conformance {
namespace {

using gpu::Candidate;
using gpu::Region;

constexpr int kFiller = 0xff;

Tensor filler_bytes(int64_t count) {
  Tensor bytes = Tensor::zeros(DType::uint8, {count});
  std::memset(bytes.mutable_data(), kFiller, count);
  return bytes;
}

bool is_compiled(const gpu::Recipe& recipe, const gpu::CodeLibrary& library) {
  return std::ranges::all_of(recipe.dispatches, [&](const gpu::Dispatch& dispatch) {
    return dispatch.groups == 0 || library.has(dispatch.source);
  });
}

// Under Precision::low, an fp16 input stands for a float32 one that is stored so.
Step step_as_planned(Case test, Precision precision) {
  for (std::optional<Tensor>& input : test.inputs) {
    if (input && input->dtype() == DType::float16 && precision == Precision::low) input = input->to(DType::float32);
  }
  return make_step(test);
}

class RememberingDevice final : public gpu::ForwardingDevice {
 public:
  using ForwardingDevice::ForwardingDevice;

  std::shared_ptr<const gpu::Code> compile(const std::string& text, const std::string& entry) const override {
    const std::scoped_lock lock(mutex_);
    std::shared_ptr<const gpu::Code>& code = codes_[text];
    if (!code) code = ForwardingDevice::compile(text, entry);
    return code;
  }

 private:
  mutable std::mutex mutex_;
  mutable std::map<std::string, std::shared_ptr<const gpu::Code>> codes_;
};

}  // namespace

std::shared_ptr<const gpu::Device> remembering_code(std::shared_ptr<const gpu::Device> device) {
  return std::make_shared<RememberingDevice>(std::move(device));
}

bool is_possible_on(const gpu::Kernel& kernel, const gpu::DeviceInfo& device) {
  const auto has = [&](std::string_view part) { return kernel.name.find(part) != std::string::npos; };
  if (has("wgmma.")) return device.has_warps && device.capability == gpu::kHopper;
  if (has("mma."))
    return device.has_warps && device.capability >= (has(".bf16") || has(".attention") ? gpu::kAmpere : 75);
  if (has("simd.")) return device.has_warps && device.has_simd_matrices;
  if (has("tensor.")) return device.has_warps && device.has_tensor_operations;
  if (has(".warps")) return device.has_warps;
  return device.has_subgroups || !has("subgroups");
}

DeviceSubject::Engine& DeviceSubject::engine() {
  Engine& engine = engines_[{settings_.precision, settings_.memory, settings_.limits}];
  if (!engine.queue) {
    engine.backend = std::make_unique<gpu::GpuBackend>(
        settings_.limits.empty() ? device_ : gpu::limit_device(device_, settings_.limits), settings_.precision,
        settings_.memory);
    engine.queue = engine.backend->device().make_queue(false);
  }
  return engine;
}

// The start of a larger buffer, if the device allows one.
Region DeviceSubject::guarded(int64_t bytes) {
  constexpr int64_t kGuardBytes = 1024;
  const int64_t largest = backend().device().info().largest_buffer;
  return to_device(filler_bytes(std::max(bytes, std::min(bytes + kGuardBytes, largest)))).part(0, bytes);
}

// As in an arena. It ends with its buffer, so that Oclgrind sees a read past it.
Region DeviceSubject::at_an_offset(const Tensor& tensor) {
  const gpu::DeviceInfo& info = backend().device().info();
  const auto bytes = static_cast<int64_t>(tensor.byte_size());
  const int64_t offset = bytes + info.alignment <= info.largest_buffer ? info.alignment : 0;
  Region region = to_device(filler_bytes(offset + bytes)).part(offset, bytes);
  queue().write(region, tensor.data());
  queue().finish();
  return region;
}

void DeviceSubject::expect_intact_guard(const Region& region) {
  if (!region.memory) return;
  const int64_t count = region.memory->bytes() - region.bytes;
  const Tensor guard = from_device(Region::whole(region.memory).part(region.bytes, count), DType::uint8, {count});
  expect(std::ranges::count(guard.values<uint8_t>(), kFiller) == count, "it wrote past its buffer");
}

// Another choice of images, or of work-group, each time that it is asked.
std::optional<Candidate> DeviceSubject::next_alternative(const Candidate& usual, const Problem& problem) {
  const size_t turn = alternatives_[usual.kernel]++;
  const std::vector<Candidate> images = gpu::other_images(usual, problem, backend().target());
  const std::vector<Candidate> groups = gpu::other_groups(usual, problem, backend().target());
  const std::vector<Candidate>& list = (turn % 2 == 0 && !images.empty()) || groups.empty() ? images : groups;
  if (list.empty()) return std::nullopt;
  return list[(images.empty() ? turn : turn / 2) % list.size()];
}

// True for the first few cases of a suite that need a compilation, and for some of the rest.
bool DeviceSubject::is_in_sample() {
  constexpr int kFirstCases = 3;
  constexpr int kStride = 11;
  const int count = uncompiled_cases_++;
  return count < kFirstCases || count % kStride == 0;
}

std::vector<Candidate> DeviceSubject::candidates_to_run(std::vector<Candidate> ranked, const Problem& problem) {
  const auto runs_of = [&](const Candidate& candidate) { return kernel_runs_[candidate.kernel]; };
  std::ranges::stable_sort(ranked, {}, runs_of);
  std::vector<Candidate> chosen;
  int compilations = is_sample() ? 0 : 2;
  for (const Candidate& usual : ranked) {
    const bool is_free = is_compiled(usual.recipe(problem, backend().target()).value(), backend().library());
    if (is_free || (runs_of(usual) == 0 && settings_.runs_new_kernels) || compilations-- > 0) chosen.push_back(usual);
  }
  const bool needs_every_case = std::holds_alternative<CachedAttention>(problem.op);
  if (is_sample()) return chosen.empty() && (is_in_sample() || needs_every_case) ? std::vector{ranked.front()} : chosen;
  const std::optional<Candidate> other = ++cases_ % 3 == 0 ? next_alternative(ranked.front(), problem) : std::nullopt;
  if (other) chosen.push_back(*other);
  return chosen;
}

std::vector<Tensor> DeviceSubject::run_on_device(const gpu::DeviceLaunch& launch, const Problem& problem,
                                                 gpu::StepRegions regions, const Case& test,
                                                 uint32_t overwritable_inputs, bool is_second_way) {
  for (const Operand& output : problem.outputs)
    regions.outputs.push_back(guarded(output.size * output.element_bytes()));
  for (size_t i = 0; i < test.inputs.size() && i < 32 && is_second_way; ++i) {
    const std::optional<Tensor>& input = test.inputs[i];
    if ((overwritable_inputs >> i & 1) == 0 || !input || input->dtype() != problem.outputs[0].dtype ||
        input->shape() != problem.outputs[0].shape)
      continue;
    queue().write(regions.outputs[0], input->data());
    regions.inputs[i] = regions.outputs[0];
    break;
  }
  regions.scratch = guarded(launch.scratch_bytes());
  regions.fault = to_device(Tensor::zeros(DType::uint8, {gpu::kFaultBytes}));
  if (is_second_way && launch.recipe().derived.bytes > 0) {
    regions.derived = guarded(launch.recipe().derived.bytes);
    queue().run(launch.deriving_calls(regions));
  }
  std::vector<gpu::Call> calls;
  launch.add_calls(regions, calls);
  queue().run(calls);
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

void DeviceSubject::for_each_launch(const gpu::Method& method, const Problem& problem,
                                    const std::function<void(const Candidate&, const gpu::DeviceLaunch&)>& visit) {
  std::vector<Candidate> ranked = gpu::ranked_candidates(method, problem, backend().target());
  if (ranked.empty()) return expect(false, fmt::format("there is no kernel of {}", method.name));
  std::erase_if(ranked,
                [&](const Candidate& candidate) { return !candidate.kernel->name.starts_with(settings_.prefix); });
  if (ranked.empty()) return;
  if (settings_.is_for_matrix_units) {
    std::erase_if(ranked, [](const Candidate& candidate) {
      return is_possible_on(*candidate.kernel, {.has_subgroups = true, .has_warps = true});
    });
    if (ranked.empty()) return;
  }
  for (Candidate candidate : settings_.is_likeliest_only ? ranked : candidates_to_run(ranked, problem)) {
    std::unique_ptr<const gpu::DeviceLaunch> launch = backend().make_launch(candidate, problem);
    for (const Candidate& other : gpu::other_groups(candidate, problem, backend().target())) {
      if (!launch && other.group_size < candidate.group_size)
        launch = backend().make_launch(candidate = other, problem);
    }
    // A model would get the next.
    if (!launch && settings_.is_likeliest_only && candidate.kernel != ranked.back().kernel) continue;
    if (!launch) return expect(false, fmt::format("{} fits in no work-group", candidate.kernel->name));
    const Note note(*this, fmt::format("{} in groups of {}", candidate.variant().kernel, candidate.group_size));
    count_run();
    ++kernel_runs_[candidate.kernel];
    visit(candidate, *launch);
    if (settings_.is_likeliest_only) return;
  }
}

Region DeviceSubject::to_device(const Tensor& tensor) {
  Region region = Region::whole(backend().device().allocate(static_cast<int64_t>(tensor.byte_size())));
  queue().write(region, tensor.data());
  queue().finish();
  return region;
}

Tensor DeviceSubject::from_device(const Region& region, DType dtype, const Shape& shape) {
  Tensor tensor = Tensor::zeros(dtype, shape);
  NYBBLE_ASSERT(static_cast<int64_t>(tensor.byte_size()) == region.bytes);
  queue().read(tensor.mutable_data(), region);
  queue().finish();
  return tensor;
}

bool DeviceSubject::is_offered(const Case& test) { return backend().choose(make_step(test)).has_value(); }
void DeviceSubject::for_each_cached_method(const Case& test, const DeviceCache& cache, const ResultCheck& check) {
  Step step = step_as_planned(test, settings_.precision);
  const std::optional<Choice> choice = backend().choose(step);
  if (!choice) return expect(false, "there is no method");
  step.method = choice->method;

  gpu::StepRegions regions = {.kv_pages = cache.pages, .page_table = cache.table};
  if (test.weights) {
    const PackedWeights packed = backend().pack(step, *test.weights, 2);
    step.weights = packed.format;
    expect(static_cast<int64_t>(packed.memory.byte_size()) == backend().packed_bytes(step),
           "the packed size was not foreseen");
    regions.weights = backend().upload(step, packed.memory);
  }
  Problem problem = problem_of(step, 1);
  problem.cache_dtype = cache.dtype;
  if (settings_.has_half_output) problem.outputs[0].dtype = DType::float16;
  if (problem.writes_nothing()) return;
  if (const int64_t floats = state_floats_of(problem); floats != 0) {
    regions.kv_pages = to_device(filler_bytes(kCaseSequences * floats * 4));
    regions.page_table = to_device(Tensor::from<int32_t>({kCaseSequences, kCaseSequences + 1, 1, 0}, {4}));
  }
  for (size_t i = 0; i < test.inputs.size(); ++i) {
    const std::optional<Tensor>& input = test.inputs[i];
    if (input) problem.inputs[i].dtype = input->dtype();
    regions.inputs.push_back(input ? at_an_offset(*input) : Region());
  }
  for_each_launch(gpu::method_named(step.method), problem,
                  [&](const Candidate& candidate, const gpu::DeviceLaunch& launch) {
                    const bool is_second_way = kernel_runs_[candidate.kernel] % 4 >= 2;
                    check({candidate.kernel->name,
                           run_on_device(launch, problem, regions, test, choice->overwritable_inputs, is_second_way),
                           nullptr, launch.recipe().rounding});
                  });
}

void DeviceSubject::expect_right_layer(const Case& test, const Weights& weights) {
  const Tensor want = run_reference(test)[0];
  for_each_method(test, [&](const MethodResult& result) {
    const double bound = error_bound(test, weights, result.method, result.rounding);
    expect_close(result.outputs.at(0), want, [=](int64_t, double) { return bound; });
  });
}

void DeviceSubject::expect_every_kernel_to_have_run(std::string_view method) {
  for (const gpu::Kernel* kernel : gpu::method_named(method).kernels()) {
    expect(kernel_runs_[kernel] > 0 || !is_possible_on(*kernel, backend().device().info()),
           fmt::format("{} has not run", kernel->name));
  }
}

}  // namespace nybble::conformance
