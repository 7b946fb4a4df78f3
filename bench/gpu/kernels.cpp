// Times single steps on a GPU, as a graph of copies whose operands together are several times its cache, and prints a
// line of JSON for each. A kernel is timed only once it agrees with those that --precision high takes.
//
//   nybble-gpu-kernels [--backend NAME] [--every] [--once] STEP...
//
// steps.h gives the forms of a STEP. --every adds the kernels that the estimates did not choose. --once runs each
// kernel only once, for a profiler.
#include <fmt/format.h>

#include <chrono>
#include <cmath>
#include <numeric>

#include "base/cpu_count.h"
#include "base/elements.h"
#include "base/error.h"
#include "base/shape.h"
#include "gpu/backend.h"
#include "gpu/devices.h"
#include "gpu/packing.h"
#include "steps.h"

namespace nybble::race {
namespace {

using gpu::Candidate;
using gpu::Region;

struct Settings {
  std::string backend = "cuda";
  bool times_every = false;
  bool runs_once = false;
  std::vector<std::string> steps;
};

// Of the whole tensor, as a share of its size.
double distance(const Tensor& got, const Tensor& want) {
  const std::vector<float> a = to_vector<float>(got);
  const std::vector<float> b = to_vector<float>(want);
  double errors = 0;
  double sizes = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    errors += (a[i] - b[i]) * (a[i] - b[i]);
    sizes += b[i] * b[i];
  }
  return std::sqrt(errors / sizes);
}

class KernelTimer {
 public:
  KernelTimer(const Settings& settings, const std::shared_ptr<const gpu::Device>& device)
      : settings_(settings), backend_(device, Precision::normal, MemoryMode::low), queue_(device->make_queue(false)) {}

  // False if a kernel is wrong.
  bool run() {
    std::vector<TimedStep> steps;
    std::ranges::transform(settings_.steps, std::back_inserter(steps), step_from);
    compile(steps);
    bool are_right = true;
    for (size_t i = 0; i < steps.size(); ++i) are_right = time_step(settings_.steps[i], steps[i]) && are_right;
    return are_right;
  }

 private:
  struct Entrant {
    Candidate candidate;
    gpu::Recipe recipe;
    double estimate;
  };

  // The first is what the others are checked against, and the second is the estimates' choice.
  std::vector<Entrant> entrants_for(const TimedStep& step) const {
    std::vector<Entrant> entrants;
    gpu::Target target = {backend_.target().device, Precision::high, MemoryMode::low};
    const auto add = [&](const Candidate& candidate) {
      const double estimate =
          candidate.kernel->cost({step.problem, target, candidate.kernel->tile, candidate.group_size});
      entrants.push_back({candidate, candidate.recipe(step.problem, target).value(), estimate});
    };
    const gpu::Method& method = gpu::method_named(step.method);
    const std::vector<Candidate> exact = gpu::ranked_candidates(method, step.problem, target, 2);
    add(step.method.starts_with("norm") ? exact.back() : exact.front());
    target.precision = step.precision;
    for (const Candidate& candidate :
         gpu::ranked_candidates(method, step.problem, target, settings_.times_every ? SIZE_MAX : 1)) {
      const bool is_first = entrants.size() == 1;
      if (is_first || candidate.kernel->name.find("mma") != std::string::npos) add(candidate);
      if (!is_first || !settings_.times_every) continue;
      const std::vector<Candidate> others = gpu::other_groups(candidate, step.problem, target);
      std::ranges::for_each(std::span(others).first(std::min<size_t>(others.size(), 2)), add);
    }
    return entrants;
  }

  void compile(std::span<const TimedStep> steps) const {
    std::vector<gpu::Source> sources;
    for (const TimedStep& step : steps) {
      for (const Entrant& entrant : entrants_for(step))
        std::ranges::transform(entrant.recipe.dispatches, std::back_inserter(sources), &gpu::Dispatch::source);
    }
    backend_.library().prepare(sources, usable_cores());
  }

  Region allocate(int64_t bytes) const { return Region::whole(backend_.device().allocate(bytes)); }

  Region upload(const Tensor& tensor) const {
    return Region::whole(backend_.device().share({tensor.data(), tensor.byte_size()}, nullptr));
  }

  Region copy_of(const Region& region) const {
    if (!region.memory) return {};
    Region copy = allocate(region.bytes);
    queue_->copy(copy, region);
    return copy;
  }

  gpu::StepRegions first_regions(const std::string& description, const TimedStep& step) const {
    gpu::StepRegions regions = {.fault = upload(Tensor::zeros(DType::uint8, {gpu::kFaultBytes}))};
    for (const std::optional<Tensor>& input : step.inputs) regions.inputs.push_back(input ? upload(*input) : Region());
    for (const Operand& output : step.problem.outputs)
      regions.outputs.push_back(allocate(output.size * output.element_bytes()));
    if (const std::optional<WeightFormat>& format = step.problem.weights) {
      const Weights weights = random_weights(description, format->shape);
      regions.weights = {upload(gpu::pack_weights(weights, 1, Precision::normal, usable_cores()).memory)};
    }
    if (step.kv_pages) {
      constexpr int64_t kMostPages = 1024;
      std::vector<int32_t> table(1 + kMostPages, 1);
      std::iota(table.begin() + 1, table.end(), 0);
      regions.page_table = upload(Tensor::from(table, {std::ssize(table)}));
      regions.kv_pages = upload(*step.kv_pages);
    }
    return regions;
  }

  // A layer's activations stay where they are, as they would in a model.
  std::vector<gpu::StepRegions> copies_of(const gpu::StepRegions& first, int64_t bytes) const {
    constexpr int64_t kMostCopies = 64;
    const int64_t count =
        std::clamp<int64_t>(divide_up(5 * backend_.target().device.cache_bytes, bytes), 2, kMostCopies);
    std::vector<gpu::StepRegions> copies(settings_.runs_once ? 1 : count, first);
    for (gpu::StepRegions& copy : std::span(copies).subspan(1)) {
      copy.kv_pages = copy_of(copy.kv_pages);
      for (Region& piece : copy.weights) piece = copy_of(piece);
      if (copy.kv_pages.memory || !copy.weights.empty()) continue;
      for (Region& input : copy.inputs) input = copy_of(input);
      for (Region& output : copy.outputs) output = copy_of(output);
    }
    return copies;
  }

  std::vector<gpu::Call> calls_of(const gpu::Recipe& recipe, std::span<const gpu::StepRegions> copies) const {
    const gpu::DeviceLaunch launch(recipe, backend_.library(), backend_.target(), false);
    const Region scratch = allocate(launch.scratch_bytes());
    std::vector<gpu::Call> calls;
    for (gpu::StepRegions regions : copies) {
      regions.scratch = scratch;
      launch.add_calls(regions, calls);
    }
    return calls;
  }

  // The outputs start as NaN.
  std::vector<Tensor> results_of(const gpu::Recipe& recipe, const Problem& problem,
                                 const gpu::StepRegions& regions) const {
    std::vector<Tensor> results;
    for (size_t i = 0; i < problem.outputs.size(); ++i) {
      const Tensor& result = results.emplace_back(Tensor::zeros(problem.outputs[i].dtype, problem.outputs[i].shape));
      std::fill_n(result.mutable_data(), result.byte_size(), std::byte{0xff});
      queue_->write(regions.outputs[i], result.data());
    }
    queue_->run(calls_of(recipe, {&regions, 1}));
    for (size_t i = 0; i < results.size(); ++i) queue_->read(results[i].mutable_data(), regions.outputs[i]);
    queue_->finish();
    return results;
  }

  double median_microseconds(const std::vector<gpu::Call>& calls) const {
    constexpr int kRounds = 5;
    constexpr double kRoundMicroseconds = 3000;
    const std::unique_ptr<gpu::Recording> recording = queue_->make_recording(true);
    recording->update(calls);
    const auto time = [&](int turns) {
      const auto start = std::chrono::steady_clock::now();
      for (int turn = 0; turn < turns; ++turn) recording->replay();
      queue_->finish();
      return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / turns;
    };
    time(2);  // It becomes a graph at its second replay.
    const auto turns = static_cast<int>(std::ceil(kRoundMicroseconds / time(1)));
    std::vector<double> times(kRounds);
    std::ranges::generate(times, [&] { return time(turns); });
    std::ranges::sort(times);
    return times[kRounds / 2];
  }

  bool time_step(const std::string& description, const TimedStep& step) const {
    const std::vector<Entrant> entrants = entrants_for(step);
    const gpu::StepRegions first = first_regions(description, step);
    const int64_t bytes = step.least_bytes + (first.weights.empty() ? 0 : first.weights[0].bytes);
    const std::vector<gpu::StepRegions> copies = copies_of(first, bytes);
    const std::vector<Tensor> wanted = results_of(entrants[0].recipe, step.problem, first);
    // Rounding gives a fifth of this. A chunk that is lost or misplaced gives thirty times as much.
    const double bound = wanted[0].dtype() == DType::bfloat16 ? 8e-3 : 2e-3;
    bool are_right = true;
    std::vector<std::string> kernels;
    for (const auto& [candidate, recipe, estimate] : std::span(entrants).subspan(1)) {
      const bool is_right =
          std::ranges::equal(results_of(recipe, step.problem, first), wanted,
                             [&](const Tensor& got, const Tensor& want) { return distance(got, want) <= bound; });
      if (!is_right) fmt::print(stderr, "{}: {} is wrong\n", description, candidate.kernel->name);
      are_right = are_right && is_right;
      if (!is_right || settings_.runs_once) continue;
      kernels.push_back(fmt::format(R"({{"name": "{}", "group": {}, "us": {:.2f}, "estimate": {:.1f}}})",
                                    candidate.kernel->name, candidate.group_size,
                                    median_microseconds(calls_of(recipe, copies)) / static_cast<double>(copies.size()),
                                    estimate / 1000));
    }
    fmt::print(R"({{"step": "{}", "bytes": {}, "kernels": [{}]}})"
               "\n",
               description, bytes, fmt::join(kernels, ", "));
    std::fflush(stdout);
    return are_right;
  }

  const Settings& settings_;
  gpu::GpuBackend backend_;
  std::unique_ptr<gpu::Queue> queue_;
};

Settings parse_settings(std::span<char* const> words) {
  Settings settings;
  for (size_t i = 1; i < words.size(); ++i) {
    const std::string_view word = words[i];
    if (word == "--backend" && i + 1 < words.size()) {
      settings.backend = words[++i];
    } else if (word == "--every") {
      settings.times_every = true;
    } else if (word == "--once") {
      settings.runs_once = true;
    } else {
      settings.steps.emplace_back(word);
    }
  }
  if (settings.steps.empty() || gpu::find_driver(settings.backend) == nullptr)
    fail("Usage: {} [--backend NAME] [--every] [--once] STEP...", words[0]);
  return settings;
}

}  // namespace
}  // namespace nybble::race

int main(int count, char** words) try {
  using namespace nybble;
  const race::Settings settings = race::parse_settings({words, static_cast<size_t>(count)});
  return race::KernelTimer(settings, gpu::open_device(*gpu::find_driver(settings.backend))).run() ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "nybble-gpu-kernels: %s\n", error.what());
  return 1;
}
