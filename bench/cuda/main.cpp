// Races nybble's low-bit products against cuBLAS's fp16 ones and the memory's speed, once it has checked their answers.
//
//   nybble-cuda-race [--outputs N] [--depth N] [--rounds N] [--every] [--emulated | --precompile]
//
// Its kernels are in the folder beside it, which --precompile fills. --every lists each kernel's time. --emulated tries
// the program itself, with no peer, and needs small sizes.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/cpu_count.h"
#include "base/error.h"
#include "base/shape.h"
#include "bundle.h"
#include "cublas.h"
#include "gpu/backend.h"
#include "gpu/devices.h"
#include "gpu/packing.h"

namespace nybble::race {
namespace {

using gpu::Region;

struct Settings {
  WeightShape shape = {28672, 1, 8192};
  int rounds = 9;
  bool shows_every = false;
  bool is_emulated = false;
  bool precompiles = false;
};

class Race {
 public:
  Race(const Settings& settings, std::shared_ptr<const gpu::Device> device)
      : settings_(settings),
        backend_(std::move(device), Precision::normal, MemoryMode::low),
        queue_(backend_.device().make_queue(false)) {
    if (!settings.is_emulated) peer_.emplace(backend_.device(), settings.shape);
  }

  void run() {
    const gpu::DeviceInfo& info = backend_.device().info();
    bandwidth_ = measure_bandwidth();
    fmt::print("{}; {}\n{} outputs by {}. The memory reads at {:.0f} GB/s.\n\n", info.name, info.driver,
               settings_.shape.rows, settings_.shape.channels, bandwidth_ / 1e9);
    fmt::print("{:8}{:>5}{:>12}{:>12}{:>12}{:>11}{:>9}  {}\n", "weights", "rows", "cuBLAS us", "untuned us", "tuned us",
               "bandwidth", "speed", "kernel");
    for (const Format& format : formats()) race_format(format);
  }

 private:
  Region allocate(int64_t bytes) const { return Region::whole(backend_.device().allocate(bytes)); }

  Runner runner_of(const std::vector<gpu::Call>& calls) const {
    const std::shared_ptr<gpu::Recording> recording = queue_->make_recording(true);
    recording->update(calls);
    return [this, recording](int turns) {
      for (int turn = 0; turn < turns; ++turn) recording->replay();
      queue_->finish();
    };
  }

  // Bytes a second, over as much memory as the fp16 matrices take.
  double measure_bandwidth() const {
    const gpu::Device& device = backend_.device();
    const Tensor matrix = random_weights({settings_.shape, WeightCode::floats(DType::float16), {}}).data;
    const auto units = static_cast<int32_t>(matrix.byte_size() / 16);
    const std::shared_ptr<const gpu::Code> code = device.compile(reading_kernel(device.prelude()), "read_all");
    std::vector<gpu::Call> calls(kCopies,
                                 {code, divide_up(units, int64_t{8} * kReadingGroup), kReadingGroup, {}, {units}});
    for (gpu::Call& call : calls)
      call.regions = {Region::whole(device.share({matrix.data(), matrix.byte_size()}, nullptr))};
    return static_cast<double>(matrix.byte_size()) / time_in_turns({runner_of(calls)}, settings_.rounds)[0];
  }

  void race_format(const Format& format) {
    const Weights weights = random_weights(coded_format(format, settings_.shape));
    const PackedWeights packed = gpu::pack_weights(weights, 1, Precision::normal, usable_cores());
    copies_.assign(kCopies, {});
    for (std::vector<Region>& copy : copies_)
      copy = backend_.upload({.op = Conv{}, .weights = packed.format}, packed.memory);
    for (const int64_t rows : format.row_counts) race_product(weights, problem_for(packed.format, rows));
  }

  Runner checked_runner(const gpu::Candidate& entrant, const Problem& problem, const Tensor& x,
                        const Weights& weights) const {
    const std::unique_ptr<const gpu::DeviceLaunch> launch = backend_.make_launch(entrant, problem);
    if (!launch) fail("{} does not fit the device", entrant.kernel->name);
    const Tensor y = Tensor::zeros(DType::float32, problem.outputs[0].shape);
    gpu::StepRegions regions = {{allocate(x.size() * 4)}, {allocate(y.size() * 4)}};
    regions.scratch = allocate(launch->scratch_bytes());
    std::vector<gpu::Call> calls;
    for (const std::vector<Region>& copy : copies_) {
      regions.weights = copy;
      launch->add_calls(regions, calls);
    }
    Runner runner = runner_of(calls);
    std::memset(y.mutable_data(), 0xff, y.byte_size());
    queue_->write(regions.inputs[0], x.data());
    queue_->write(regions.outputs[0], y.data());
    runner(1);
    queue_->read(y.mutable_data(), regions.outputs[0]);
    queue_->finish();
    check_product(entrant.kernel->name, x, weights, y);
    return runner;
  }

  void race_product(const Weights& weights, const Problem& problem) const {
    const Tensor x = random_input(problem.inputs[0].shape[0], settings_.shape.channels);
    const std::vector<gpu::Candidate> entrants = entrants_for(problem, backend_.target());
    std::vector<Runner> runners;
    runners.reserve(entrants.size());
    for (const gpu::Candidate& entrant : entrants) runners.push_back(checked_runner(entrant, problem, x, weights));

    // The winner is timed afresh, since the least of many times is too low.
    const std::vector<double> heats = time_in_turns(runners, settings_.rounds);
    const size_t best = std::ranges::min_element(heats) - heats.begin();
    std::vector<Runner> finalists = {runners[0], runners[best]};
    if (peer_) finalists.push_back(peer_->runner_for(x));
    const std::vector<double> times = time_in_turns(finalists, settings_.rounds);

    const auto name_of_entrant = [&](size_t i) {
      return fmt::format("{} in groups of {}", entrants[i].kernel->name, entrants[i].group_size);
    };
    const double peer_time = peer_ ? times[2] : NAN;
    const double share = static_cast<double>(weights.stored_bytes()) / times[1] / bandwidth_;
    fmt::print("{:8}{:5}{:>12.1f}{:12.1f}{:12.1f}{:10.0f}%{:>8.2f}x  {}\n", weights.format.text(), x.shape()[0],
               peer_time * 1e6, times[0] * 1e6, times[1] * 1e6, 100 * share, peer_time / times[1],
               name_of_entrant(best));
    for (size_t i = 0; settings_.shows_every && i < heats.size(); ++i)
      fmt::print("{:49.1f}{:22}{}\n", heats[i] * 1e6, "", name_of_entrant(i));
    std::fflush(stdout);
  }

  Settings settings_;
  gpu::GpuBackend backend_;
  std::unique_ptr<gpu::Queue> queue_;
  std::optional<Cublas> peer_;
  std::vector<std::vector<Region>> copies_;
  double bandwidth_ = 0;
};

Settings parse_settings(std::span<char* const> words) {
  Settings settings;
  for (size_t i = 1; i < words.size(); ++i) {
    const std::string_view option = words[i];
    const auto count = [&](int multiple) {
      const int value = ++i < words.size() ? std::atoi(words[i]) : 0;
      if (value <= 0 || value % multiple != 0) fail("{} needs a positive multiple of {}", option, multiple);
      return value;
    };
    if (option == "--outputs") {
      settings.shape.rows = count(4);
    } else if (option == "--depth") {
      settings.shape.channels = count(128);
    } else if (option == "--rounds") {
      settings.rounds = count(1);
    } else if (option == "--every") {
      settings.shows_every = true;
    } else if (option == "--emulated") {
      settings.is_emulated = true;
    } else if (option == "--precompile") {
      settings.precompiles = true;
    } else {
      fail("Usage: {} [--outputs N] [--depth N] [--rounds N] [--every] [--emulated | --precompile]", words[0]);
    }
  }
  return settings;
}

void run(const Settings& settings) {
  const std::filesystem::path kernels = std::filesystem::read_symlink("/proc/self/exe").parent_path() / "kernels";
  if (settings.precompiles) return precompile(kernels, settings.shape);
  Race(settings,
       settings.is_emulated ? gpu::open_device(*gpu::find_driver("cuda-emulated")) : open_with_precompiled(kernels))
      .run();
}

}  // namespace
}  // namespace nybble::race

int main(int count, char** words) try {
  nybble::race::run(nybble::race::parse_settings({words, static_cast<size_t>(count)}));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "nybble-cuda-race: %s\n", error.what());
  return 1;
}
