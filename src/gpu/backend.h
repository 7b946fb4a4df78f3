#pragma once

#include <memory>
#include <mutex>
#include <set>

#include "gpu/candidates.h"
#include "gpu/launch.h"
#include "plan/backend.h"

namespace nybble::gpu {

// One device, through any driver, under one model's options. Binding compiles kernels, and throws a DeviceError if the
// device cannot run the problem by any of them.
class GpuBackend final : public Backend {
 public:
  GpuBackend(std::shared_ptr<const Device> device, Precision precision, MemoryMode memory,
             CodeLibrary::Store store = {});

  const Device& device() const { return *device_; }
  const Target& target() const { return target_; }
  CodeLibrary& library() const { return library_; }

  std::string_view name() const override { return target_.device.backend; }
  std::optional<DeviceMemory> device_memory() const override;
  std::optional<Choice> choose(const Step& step) const override;
  int64_t try_out(std::string_view method, Problem problem) const override;
  PackedWeights pack(const Step& step, const Weights& weights, int threads) const override;
  int64_t packed_bytes(const Step& step) const override;
  BoundKernel bind(std::string_view method, const Problem& problem) const override;
  std::vector<Variant> variants(std::string_view method, const Problem& problem) const override;
  std::vector<Variant> neighbours(std::string_view method, const Problem& problem,
                                  const Variant& variant) const override;
  bool offers(std::string_view method, const Problem& problem, const Variant& variant) const override;
  BoundKernel bind_variant(std::string_view method, const Problem& problem, const Variant& variant) const override;

  // Compiles at once what `bind` is likely to need for these problems, which each have a method.
  void prepare(std::span<const std::pair<std::string_view, const Problem*>> problems) const;

  // Null if the compiled kernels are beyond their own limits.
  std::unique_ptr<const DeviceLaunch> make_launch(const Candidate& candidate, const Problem& problem) const;

  // Packed weights on the device, a region for each piece.
  std::vector<Region> upload(const Step& step, const Tensor& packed) const;

 private:
  void check_compiler() const;
  // The first of the ranked candidates. Those of layers are remembered, since a model's layers mostly repeat.
  std::optional<Candidate> likeliest(std::string_view method, const Problem& problem) const;
  // In a smaller work-group if need be. Nothing if none fits.
  std::optional<BoundKernel> bind_candidate(const Candidate& candidate, const Problem& problem) const;

  std::shared_ptr<const Device> device_;
  Target target_;
  mutable CodeLibrary library_;
  mutable std::mutex mutex_;
  mutable std::set<std::string> tried_;  // The kernel files and formats that `try_out` has seen build.
  mutable std::mutex choices_mutex_;
  mutable std::map<std::string, Candidate> choices_;
};

const Method& method_named(std::string_view name);

}  // namespace nybble::gpu
