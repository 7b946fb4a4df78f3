#pragma once

#include <span>
#include <vector>

#include "gpu/methods.h"
#include "plan/backend.h"

namespace nybble::gpu {

constexpr int64_t kFaultBytes = 3 * sizeof(int32_t);

// The memory behind a step's Places.
struct StepRegions {
  std::vector<Region> inputs;
  std::vector<Region> outputs;
  std::vector<Region> weights;  // A piece each.
  Region scratch;
  Region derived;  // If it is kept, and has been made.
  Region fault;    // Zeros, before the run.
  Region kv_pages;
  Region page_table;
};

// A recipe with its kernels compiled. Unlike a CPU's launch it does not run itself, but gives calls to record.
class DeviceLaunch final : public Launch {
 public:
  // Throws a DeviceError if a kernel does not build.
  DeviceLaunch(Recipe recipe, CodeLibrary& library, const Target& target, bool keeps_derived);

  // Whether the compiled kernels allow their work-groups, and the device their local memory.
  bool fits(const DeviceInfo& device) const;

  const Recipe& recipe() const { return recipe_; }
  bool uses(Place::Kind kind) const;

  int64_t scratch_bytes() const override { return derived_offset_ + recipe_.derived.bytes; }
  int64_t copy_bytes() const override { return keeps_derived_ ? recipe_.derived.bytes : 0; }
  std::string_view copy_form() const override { return recipe_.derived.form; }
  const DeviceLaunch* on_device() const override { return this; }
  void run(const Arguments& arguments) const override;

  void add_calls(const StepRegions& regions, std::vector<Call>& calls) const { add_calls({&regions, 1}, calls); }
  // For a recipe that may be of joined steps. Its own step's regions come last.
  void add_calls(std::span<const StepRegions> steps, std::vector<Call>& calls) const;
  // Those that fill `regions.derived`.
  std::vector<Call> deriving_calls(const StepRegions& regions) const;

  // Throws if a kernel has reported something in `fault`.
  void check_fault(std::span<const int32_t> fault) const;

 private:
  using Codes = std::vector<std::shared_ptr<const Code>>;

  Recipe recipe_;
  Codes codes_;
  Codes deriving_codes_;
  int64_t derived_offset_;
  bool keeps_derived_;
};

}  // namespace nybble::gpu
