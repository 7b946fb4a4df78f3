#pragma once

#include <set>

#include "conformance/subject.h"
#include "cpu/methods.h"

namespace nybble::conformance {

// Those of each instruction set that this CPU runs.
std::vector<cpu::Routines> native_routines();

// It checks each method of each instruction set. Before that, it runs each of the method's kernels at several thread
// counts, and in place where the method allows, and expects identical bits of them all.
class CpuSubject final : public Subject {
 public:
  CpuSubject(Options options, std::vector<cpu::Routines> routines)
      : Subject(std::move(options)), routines_(std::move(routines)) {}

  void for_each_method(const Case& test, const ResultCheck& check) override;
  bool is_offered(const Case& test) override;

  const std::vector<cpu::Routines>& routines() const { return routines_; }
  // Each as "method/kernel/isa".
  const std::set<std::string>& kernels_run() const { return kernels_run_; }

  void set_precision(Precision precision) { precision_ = precision; }

 private:
  std::vector<Tensor> run_every_kernel(const Case& test, Step step, const cpu::Method& method,
                                       const cpu::Target& target);

  std::vector<cpu::Routines> routines_;
  std::set<std::string> kernels_run_;
  Precision precision_ = Precision::normal;
};

}  // namespace nybble::conformance
