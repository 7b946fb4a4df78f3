#include "gpu/backend.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "gpu/device_packing.h"
#include "gpu/weight_layout.h"
#include "plan/experts.h"

namespace nybble::gpu {
namespace {

// A compiler that has failed this often on the same files for one step is not worth waiting for.
constexpr int kMostFailedBuilds = 2;

std::string files_of(const Recipe& recipe) {
  std::string files;
  for (const Dispatch& dispatch : recipe.dispatches) files += dispatch.source.name + " ";
  return files;
}

// All that ranks a layer's kernels. Any other step has few, and its key only tells its kind.
std::string choice_key(std::string_view method, const Problem& problem) {
  std::string key = fmt::format("{} {}", method, name_of(problem.op));
  if (const auto* conv = std::get_if<Conv>(&problem.op))
    key += fmt::format(" {} {} {}", fmt::join(conv->window.kernel, ","), fmt::join(conv->window.strides, ","),
                       conv->needs_float_input);
  if (const std::optional<WeightFormat>& format = problem.weights)
    key += fmt::format(" {} {} {}", format->text(), name_of(format->float_type()), format->scale.groups_per_block);
  for (const std::vector<Operand>* operands : {&problem.inputs, &problem.outputs}) {
    for (const Operand& operand : *operands)
      key += fmt::format(";{} {}", static_cast<int>(operand.dtype), fmt::join(operand.shape, ","));
  }
  return key;
}

WeightLayout layout_of(const Step& step) { return WeightLayout::of(step.op, step.weights.value()); }

}  // namespace

const Method& method_named(std::string_view name) {
  const auto found = std::ranges::find(methods(), name, &Method::name);
  NYBBLE_ASSERT(found != methods().end());
  return *found;
}

GpuBackend::GpuBackend(std::shared_ptr<const Device> device, Precision precision, MemoryMode memory,
                       CodeLibrary::Store store)
    : device_(std::move(device)), target_{device_->info(), precision, memory}, library_(*device_, std::move(store)) {}

std::optional<Choice> GpuBackend::choose(const Step& step) const {
  const auto method = std::ranges::find_if(methods(), [&](const Method& row) { return row.supports(step); });
  if (method == methods().end()) return std::nullopt;
  return Choice{method->name, method->overwritable_inputs, "panels"};
}

std::optional<DeviceMemory> GpuBackend::device_memory() const {
  const DeviceInfo& info = target_.device;
  return DeviceMemory{info.key(), info.memory_bytes, info.largest_buffer / info.alignment * info.alignment};
}

int64_t GpuBackend::try_out(std::string_view method, Problem problem) const {
  int64_t bytes = 0;
  if (std::optional<WeightFormat>& format = problem.weights) {
    if (format->scale.dtype != DType::float16) format->scale.dtype = DType::float32;
    if (!format->is_coded()) format->code.dtype = packed_float_type(format->code.dtype, target_.precision);
    const WeightLayout layout = WeightLayout::of(problem.op, *format);
    for (const WeightPiece& piece : layout.pieces(target_.device.largest_buffer)) bytes += piece.bytes;
  }
  if (problem.writes_nothing()) return bytes;
  // A run may call for other variants, so no more are compiled than show that each file builds.
  const std::optional<Candidate> first = likeliest(method, problem);
  std::string key = first ? files_of(first->recipe(problem, target_).value()) : "";
  if (problem.weights) key += problem.weights->text();
  if (const AttentionHeads* heads = heads_of(problem.op))
    key += fmt::format("{} {}", heads->size, name_of(problem.cache_dtype));
  const std::scoped_lock lock(mutex_);
  if (tried_.contains(key)) return bytes;
  const BoundKernel kernel = bind(method, problem);
  if (key.starts_with(files_of(kernel.launch->on_device()->recipe()))) tried_.insert(key);
  return bytes;
}

PackedWeights GpuBackend::pack(const Step& step, const Weights& weights, int threads) const {
  if (!weights.stack.empty()) {
    return pack_experts(step, weights,
                        [&](const Step& linear, const Weights& matrix) { return pack(linear, matrix, threads); });
  }
  // A CPU device is no quicker than the host, and a small layer is not worth the transfers.
  constexpr int64_t kFewestDeviceWeights = 1 << 20;
  const bool uses_device =
      !target_.device.is_cpu && !target_.device.is_emulated && weights.format.shape.size() >= kFewestDeviceWeights;
  return pack_weights(weights, group_count(step.op), target_.precision, threads,
                      uses_device ? device_packer(*device_, library_) : BulkPacker());
}

int64_t GpuBackend::packed_bytes(const Step& step) const { return layout_of(step).bytes(); }

std::unique_ptr<const DeviceLaunch> GpuBackend::make_launch(const Candidate& candidate, const Problem& problem) const {
  auto launch = std::make_unique<const DeviceLaunch>(candidate.recipe(problem, target_).value(), library_, target_,
                                                     problem.weights && target_.keeps_derived(*problem.weights));
  return launch->fits(target_.device) ? std::move(launch) : nullptr;
}

std::optional<BoundKernel> GpuBackend::bind_candidate(const Candidate& candidate, const Problem& problem) const {
  if (auto launch = make_launch(candidate, problem)) return BoundKernel{candidate.variant().kernel, std::move(launch)};
  for (const Candidate& other : other_groups(candidate, problem, target_)) {
    if (other.group_size > candidate.group_size) continue;
    if (auto launch = make_launch(other, problem)) return BoundKernel{other.variant().kernel, std::move(launch)};
  }
  return std::nullopt;
}

std::optional<Candidate> GpuBackend::likeliest(std::string_view method, const Problem& problem) const {
  constexpr size_t kMostChoices = 4096;
  const std::string key = choice_key(method, problem);
  const std::scoped_lock lock(choices_mutex_);
  const auto known = choices_.find(key);
  if (known != choices_.end() && problem.weights && known->second.recipe(problem, target_)) return known->second;
  const std::vector<Candidate> ranked = ranked_candidates(method_named(method), problem, target_, 1);
  if (ranked.empty()) return std::nullopt;
  if (choices_.size() == kMostChoices) choices_.clear();
  return choices_[key] = ranked[0];
}

void GpuBackend::prepare(std::span<const std::pair<std::string_view, const Problem*>> problems) const {
  std::vector<Source> sources;
  std::set<std::string> seen;
  for (const auto& [method, problem] : problems) {
    if (!seen.insert(choice_key(method, *problem)).second) continue;
    try {
      const std::optional<Candidate> candidate = likeliest(method, *problem);
      if (!candidate) continue;
      const Recipe recipe = candidate->recipe(*problem, target_).value();
      for (const Dispatch& dispatch : recipe.dispatches) {
        if (dispatch.groups > 0) sources.push_back(dispatch.source);
      }
    } catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch): binding it will say so.
    }
  }
  if (!problems.empty()) library_.prepare(sources, problems.front().second->threads);
}

BoundKernel GpuBackend::bind(std::string_view method, const Problem& problem) const {
  std::string cause;
  std::map<std::string, int> failures;
  // The likeliest nearly always serves, and listing the others takes time.
  for (size_t rank = 0;; ++rank) {
    const std::optional<Candidate> first = rank == 0 ? likeliest(method, problem) : std::nullopt;
    const std::vector<Candidate> ranked =
        first ? std::vector{*first} : ranked_candidates(method_named(method), problem, target_, rank + 1);
    if (rank == ranked.size()) break;
    const auto failures_of = [&]() -> int& {
      return failures[files_of(ranked[rank].recipe(problem, target_).value())];
    };
    if (!cause.empty() && failures_of() == kMostFailedBuilds) continue;
    try {
      if (std::optional<BoundKernel> kernel = bind_candidate(ranked[rank], problem)) return *std::move(kernel);
    } catch (const DeviceError& error) {
      if (cause.empty()) cause = error.what();
      ++failures_of();
    }
  }
  if (cause.empty()) throw DeviceError("no kernel fits the device's limits");
  check_compiler();
  throw BuildError(cause);
}

// Otherwise every step would move to the CPU, and the model would still be said to run on the device.
void GpuBackend::check_compiler() const {
  try {
    library_.get({"iota", 1});
  } catch (const DeviceError& error) {
    fail("the {} backend can compile nothing: {}. Install its compiler again, or use --backend cpu.", name(),
         error.what());
  }
}

std::vector<Variant> GpuBackend::variants(std::string_view method, const Problem& problem) const {
  std::vector<Variant> found;
  for (const Candidate& candidate : ranked_candidates(method_named(method), problem, target_))
    found.push_back(candidate.variant());
  return found;
}

std::vector<Variant> GpuBackend::neighbours(std::string_view method, const Problem& problem,
                                            const Variant& variant) const {
  constexpr size_t kMostGroups = 4;
  const Candidate best = candidate_for(variant, method_named(method), problem, target_).value();
  std::vector<Variant> found;
  for (const Candidate& other : other_groups(best, problem, target_)) {
    if (found.size() < kMostGroups) found.push_back(other.variant());
  }
  // A CPU has no texture cache. Elsewhere images may matter more than the work-group, and a quick race must have one.
  if (target_.device.is_cpu) return found;
  bool is_first = true;
  for (const Candidate& other : other_images(best, problem, target_))
    found.insert(std::exchange(is_first, false) ? found.begin() : found.end(), other.variant());
  return found;
}

bool GpuBackend::offers(std::string_view method, const Problem& problem, const Variant& variant) const {
  return candidate_for(variant, method_named(method), problem, target_).has_value();
}

BoundKernel GpuBackend::bind_variant(std::string_view method, const Problem& problem, const Variant& variant) const {
  const Candidate candidate = candidate_for(variant, method_named(method), problem, target_).value();
  if (std::optional<BoundKernel> kernel = bind_candidate(candidate, problem)) return *std::move(kernel);
  throw DeviceError("the kernel does not fit the device's limits");
}

std::vector<Region> GpuBackend::upload(const Step& step, const Tensor& packed) const {
  std::vector<Region> regions;
  for (const WeightPiece& piece : layout_of(step).pieces(target_.device.largest_buffer)) {
    const std::span bytes(packed.data() + piece.offset, piece.bytes);
    regions.push_back(Region::whole(device_->share(bytes, std::make_shared<Tensor>(packed))));
  }
  return regions;
}

}  // namespace nybble::gpu
