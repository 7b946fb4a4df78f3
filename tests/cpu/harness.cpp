#include "cpu/harness.h"

#include <fmt/core.h>

#include <cstring>

#include "cpu/backend.h"
#include "cpu/instruction_sets.h"

namespace nybble::cpu {
namespace emulated_avx512 {
Routines make_routines();
}
namespace emulated_avx512_vnni {
Routines make_routines();
}
}  // namespace nybble::cpu

namespace nybble::test {
namespace {

std::set<std::string> g_kernels_run;

bool same_bits(const std::vector<Tensor>& a, const std::vector<Tensor>& b) {
  return std::ranges::equal(
      a, b, [](const Tensor& x, const Tensor& y) { return std::memcmp(x.data(), y.data(), x.byte_size()) == 0; });
}

std::vector<Tensor> run_every_kernel(const Case& test, Step step, const cpu::Method& method,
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
      g_kernels_run.insert(fmt::format("{}/{}/{}", method.name, kernel.name, target.routines.isa));
      if (first.empty()) first = outputs;
      EXPECT_TRUE(same_bits(outputs, first))
          << kernel.name << " on " << threads << " threads differs from the first kernel";
    }
  }
  return first;
}

}  // namespace

const std::vector<cpu::Routines>& all_routines() {
  static const std::vector<cpu::Routines> all = [] {
    std::vector<cpu::Routines> list;
    for (const Isa isa : kAllIsas) {
      if (missing_features(isa).empty()) list.push_back(cpu::routines_for(isa));
    }
#ifdef NYBBLE_HAS_EMULATED_AVX512
    if (best_isa() == Isa::avx2) list.push_back(cpu::emulated_avx512::make_routines());
    if (best_isa() == Isa::avx2 || best_isa() == Isa::avx512)
      list.push_back(cpu::emulated_avx512_vnni::make_routines());
#endif
    fmt::print("Instruction sets:");
    for (const cpu::Routines& routines : list) fmt::print(" {}", routines.isa);
    fmt::print("\n");
    return list;
  }();
  return all;
}

const std::set<std::string>& kernels_run() { return g_kernels_run; }

bool is_offered(const Case& test) {
  return cpu::make_backend({all_routines().front()})->choose(make_step(test)).has_value();
}

bool is_gpu_under_test() { return false; }

void for_each_method(const Case& test, const std::function<void(const MethodResult&)>& check) {
  const Step step = make_step(test);
  for (const cpu::Routines& routines : all_routines()) {
    const cpu::Target target = {routines};
    bool is_supported = false;
    for (const cpu::Method& method : cpu::methods()) {
      if (!method.supports(step, target)) continue;
      is_supported = true;
      SCOPED_TRACE(fmt::format("{} on {}", method.name, routines.isa));
      check({method.name, run_every_kernel(test, step, method, target), &routines});
    }
    EXPECT_TRUE(is_supported) << "no method on " << routines.isa;
  }
}

}  // namespace nybble::test
