#include "runtime/device/device_trial.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <tuple>

#include "base/elements.h"

namespace nybble::runtime {
namespace {

// Metal tells of no cache, and a phone's driver only of its nearest.
constexpr int64_t kAssumedCacheBytes = 16 << 20;

bool is_near(const Tensor& got, const Tensor& expected, double rounding) {
  if (!is_float(got.dtype())) return std::memcmp(got.data(), expected.data(), got.byte_size()) == 0;
  const std::vector<float> a = to_vector<float>(got);
  const std::vector<float> b = to_vector<float>(expected);
  float largest = 0;
  for (const float value : b) largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  // A dropped or misplaced product is an error of a hundredth or more.
  const double bound = largest * ((got.dtype() == DType::float32 ? 1e-3 : 0x1p-7) + 2 * rounding);
  return std::ranges::equal(a, b, [bound](float x, float y) {
    return x == y || std::abs(x - y) <= bound || (std::isnan(x) && std::isnan(y));
  });
}

class DeviceTrial final : public Trial {
 public:
  DeviceTrial(DevicePlatform& platform, const Program& program, const Plan& plan, const BoundStep& bound)
      : device_(platform.device()), queue_(device_.make_queue(true)), outputs_(bound.problem.outputs) {
    const Step& step = *bound.step;
    for (size_t i = 0; i < step.reads.size(); ++i) {
      const Tensor* constant = constant_of(program, plan, step.reads[i]);
      const Operand& input = bound.problem.inputs[i];
      gpu::Region& region = regions_.inputs.emplace_back();
      if (i == kWeightsInput && step.weights) {
        regions_.weights = platform.packed_weights(step, *constant);
      } else if (input.present) {
        region =
            constant != nullptr ? platform.constant(*constant) : copy_of(made_up_floats(input.shape).to(input.dtype));
      }
    }
    for (const Operand& output : outputs_) regions_.outputs.push_back(allocate(output.size * output.element_bytes()));
    regions_.fault = copy_of(Tensor::zeros(DType::uint8, {gpu::kFaultBytes}));
    const gpu::DeviceInfo& info = device_.info();
    const int64_t evicting_bytes = 2 * (info.is_cpu ? cooling_bytes() : std::max(info.cache_bytes, kAssumedCacheBytes));
    if (step.weights) other_data_ = allocate(std::min({evicting_bytes, info.largest_buffer, info.memory_bytes / 8}));
  }

  void cool_weights() override {
    const int64_t half = other_data_.bytes / 2;
    queue_->copy(other_data_.part(0, half), other_data_.part(half, half));
    queue_->finish();
  }

  std::optional<double> run(const Launch& launch) override { return recordings_.at(&launch)->time(); }

  bool agrees(const Launch& launch) override {
    record(*launch.on_device());
    std::vector<Tensor> results;
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const Tensor& result = results.emplace_back(Tensor::zeros(outputs_[i].dtype, {outputs_[i].size}));
      // Otherwise a launch that wrote nothing would pass.
      std::memset(result.mutable_data(), 0xff, result.byte_size());
      queue_->write(regions_.outputs[i], result.data());
      queue_->finish();
    }
    run(launch);
    for (size_t i = 0; i < outputs_.size(); ++i) {
      queue_->read(results[i].mutable_data(), regions_.outputs[i]);
      queue_->finish();
    }
    const double rounding = launch.on_device()->recipe().rounding;
    if (expected_.empty()) std::tie(expected_, expected_rounding_) = std::pair(results, rounding);
    return std::ranges::equal(results, expected_, [&](const Tensor& got, const Tensor& expected) {
      return is_near(got, expected, std::max(rounding, expected_rounding_));
    });
  }

 private:
  gpu::Region allocate(int64_t bytes) const { return gpu::Region::whole(device_.allocate(bytes)); }

  gpu::Region copy_of(const Tensor& tensor) const {
    gpu::Region region = allocate(static_cast<int64_t>(tensor.byte_size()));
    queue_->write(region, tensor.data());
    queue_->finish();
    return region;
  }

  // Launches share their scratch while it is large enough, and what they derive.
  void record(const gpu::DeviceLaunch& launch) {
    if (launch.scratch_bytes() > regions_.scratch.bytes) regions_.scratch = allocate(launch.scratch_bytes());
    gpu::StepRegions regions = regions_;
    if (launch.copy_bytes() > 0) {
      gpu::Region& derived = derived_[launch.recipe().derived.form];
      if (!derived.memory) derived = allocate(launch.copy_bytes());
      regions.derived = derived;
      queue_->run(launch.deriving_calls(regions));
    }
    std::vector<gpu::Call> calls;
    launch.add_calls(regions, calls);
    // It is timed as a model would replay it, which is as a graph from the second time on.
    const std::unique_ptr<gpu::Recording>& recording = recordings_[&launch] = queue_->make_recording(true);
    recording->update(calls);
    if (!device_.info().is_cpu && !device_.info().is_emulated) recording->time();
  }

  const gpu::Device& device_;
  std::unique_ptr<gpu::Queue> queue_;
  std::vector<Operand> outputs_;
  gpu::StepRegions regions_;
  gpu::Region other_data_;
  std::map<std::string, gpu::Region> derived_;
  std::map<const Launch*, std::unique_ptr<gpu::Recording>> recordings_;
  std::vector<Tensor> expected_;
  double expected_rounding_ = 0;
};

}  // namespace

std::unique_ptr<Trial> make_device_trial(DevicePlatform& platform, const Program& program, const Plan& plan,
                                         const BoundStep& bound) {
  return std::make_unique<DeviceTrial>(platform, program, plan, bound);
}

}  // namespace nybble::runtime
