#pragma once

#include <map>

#include "conformance/subject.h"
#include "gpu/backend.h"

namespace nybble::conformance {

struct DeviceSettings {
  Precision precision = Precision::normal;
  MemoryMode memory = MemoryMode::normal;
  std::string limits;  // As in NYBBLE_GPU_LIMITS.
  // The first output is stored as fp16. For an input, give the case an fp16 tensor, under Precision::low.
  bool has_half_output = false;
  // Only the kernel that a model would get.
  bool is_likeliest_only = false;
  // Also every kernel that has not run yet.
  bool runs_new_kernels = false;
  // Only the kernels for matrix units, if the case has any.
  bool is_for_matrix_units = false;
  // Only those whose names start so.
  std::string prefix = {};

  auto operator<=>(const DeviceSettings&) const = default;
};

struct DeviceCache {
  DType dtype = DType::float32;
  gpu::Region pages;
  gpu::Region table;
};

// Whether the device has what the row needs.
bool is_possible_on(const gpu::Kernel& kernel, const gpu::DeviceInfo& device);

// It forces each of a method's kernels in turn. Outputs and scratch start as NaN, and guard bytes follow them. Every
// other run is in place where the method allows, and has its derived weights made beforehand.
//
// Compiling is what takes the time. So a case gets the kernels that are compiled for it already, the two that have run
// least, and now and then another choice of images or work-group. A sample compiles one, for a fixed share of the
// cases.
class DeviceSubject final : public Subject {
 public:
  DeviceSubject(Options options, std::shared_ptr<const gpu::Device> device)
      : Subject(std::move(options)), device_(std::move(device)) {}

  void for_each_method(const Case& test, const ResultCheck& check) override { for_each_cached_method(test, {}, check); }
  bool is_offered(const Case& test) override;
  double gpu_ulps(double count) const override { return 2 * kEpsilon * count; }
  bool flushes_subnormals() const override { return device_->info().flushes_subnormals; }
  void begin_suite() override { uncompiled_cases_ = 0; }

  // For a CachedAttention. No case is left out of a sample.
  void for_each_cached_method(const Case& test, const DeviceCache& cache, const ResultCheck& check);
  // Within what each kernel's arithmetic allows.
  void expect_right_layer(const Case& test, const Weights& weights);
  void forget_kernel_runs() { kernel_runs_.clear(); }
  void expect_every_kernel_to_have_run(std::string_view method);

  const gpu::GpuBackend& backend() { return *engine().backend; }
  // Memory on the device with a copy of these bytes, and the reverse.
  gpu::Region to_device(const Tensor& tensor);
  Tensor from_device(const gpu::Region& region, DType dtype, const Shape& shape);

  // They apply while it lives.
  class With {
   public:
    With(DeviceSubject& subject, const DeviceSettings& settings) : current_(subject.settings_), earlier_(current_) {
      current_ = settings;
    }
    With(const With&) = delete;
    With& operator=(const With&) = delete;
    ~With() { current_ = std::move(earlier_); }

   private:
    DeviceSettings& current_;
    DeviceSettings earlier_;
  };

 private:
  struct Engine {
    std::unique_ptr<gpu::GpuBackend> backend;
    std::unique_ptr<gpu::Queue> queue;
  };

  Engine& engine();
  gpu::Queue& queue() { return *engine().queue; }

  gpu::Region guarded(int64_t bytes);
  gpu::Region at_an_offset(const Tensor& tensor);
  void expect_intact_guard(const gpu::Region& region);
  std::vector<Tensor> run_on_device(const gpu::DeviceLaunch& launch, const Problem& problem, gpu::StepRegions regions,
                                    const Case& test, uint32_t overwritable_inputs, bool is_second_way);

  bool is_in_sample();
  std::optional<gpu::Candidate> next_alternative(const gpu::Candidate& usual, const Problem& problem);
  std::vector<gpu::Candidate> candidates_to_run(std::vector<gpu::Candidate> ranked, const Problem& problem);
  void for_each_launch(const gpu::Method& method, const Problem& problem,
                       const std::function<void(const gpu::Candidate&, const gpu::DeviceLaunch&)>& visit);

  std::shared_ptr<const gpu::Device> device_;
  DeviceSettings settings_;
  std::map<DeviceSettings, Engine> engines_;
  std::map<const gpu::Kernel*, int> kernel_runs_;
  std::map<const gpu::Kernel*, size_t> alternatives_;
  int uncompiled_cases_ = 0;
  int cases_ = 0;
};

using WithSettings = DeviceSubject::With;
using DeviceSuite = SuiteOf<DeviceSubject>;

// The same device, but it compiles each text once.
std::shared_ptr<const gpu::Device> remembering_code(std::shared_ptr<const gpu::Device> device);

}  // namespace nybble::conformance
