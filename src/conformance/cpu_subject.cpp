#include "conformance/cpu_subject.h"

#include <fmt/core.h>

#include <cstring>

#include "cpu/backend.h"
#include "cpu/instruction_sets.h"

namespace nybble::conformance {
namespace {

bool same_bits(const std::vector<Tensor>& a, const std::vector<Tensor>& b) {
  return std::ranges::equal(
      a, b, [](const Tensor& x, const Tensor& y) { return std::memcmp(x.data(), y.data(), x.byte_size()) == 0; });
}

}  // namespace

std::vector<Tensor> CpuSubject::run_every_kernel(const Case& test, Step step, const cpu::Method& method,
                                                 const cpu::Target& target) {
  std::vector<std::optional<Tensor>> inputs = test.inputs;
  if (test.weights) {
    const PackedWeights packed = method.pack(step, *test.weights, target, 2);
    step.weights = packed.format;
    inputs[kWeightsInput] = packed.memory;
  }
  std::vector<Tensor> first;
  for (const cpu::Kernel& kernel : method.kernels) {
    for (const auto& [threads, block_rows] : {std::pair{1, 0}, {3, 0}, {2, 32}}) {
      Problem problem = problem_of(step, threads);
      problem.block_rows = block_rows;
      if (!kernel.supports(problem, target) || (block_rows != 0 && !test.weights)) continue;
      std::optional<size_t> overwritten;
      for (size_t i = 0; i < inputs.size() && threads > 1; ++i) {
        if (inputs[i] && (method.overwritable_inputs >> i & 1) != 0 && step.reads[i].type == step.writes[0].type)
          overwritten = i;
      }
      const std::vector<Tensor> outputs = run_launch(*kernel.bind(problem, target), problem, inputs, overwritten);
      count_run();
      kernels_run_.insert(fmt::format("{}/{}/{}", method.name, kernel.name, target.routines.isa));
      if (first.empty()) first = outputs;
      expect(same_bits(outputs, first),
             fmt::format("{} on {} threads differs from the first kernel", kernel.name, threads));
    }
  }
  return first;
}

std::vector<cpu::Routines> native_routines() {
  std::vector<cpu::Routines> list;
  for (const Isa isa : kAllIsas) {
    if (missing_features(isa).empty()) list.push_back(cpu::routines_for(isa));
  }
  return list;
}

bool CpuSubject::is_offered(const Case& test) {
  return cpu::make_backend({routines_.front()})->choose(make_step(test)).has_value();
}

void CpuSubject::for_each_method(const Case& test, const ResultCheck& check) {
  const Step step = make_step(test);
  for (const cpu::Routines& routines : routines_) {
    const cpu::Target target = {routines, precision_};
    bool is_supported = false;
    for (const cpu::Method& method : cpu::methods()) {
      if (!method.supports(step, target)) continue;
      is_supported = true;
      const Note note(*this, fmt::format("{} on {}", method.name, routines.isa));
      check({method.name, run_every_kernel(test, step, method, target), &routines});
    }
    expect(is_supported, fmt::format("there is no method on {}", routines.isa));
  }
}

}  // namespace nybble::conformance
