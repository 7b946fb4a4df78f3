#include "cpu/backend.h"

#include <algorithm>

#include "base/error.h"
#include "cpu/kernels/kernels.h"

namespace nybble::cpu {
namespace {

// Of kernels that differ only in their names, the one that would be chosen stands for all.
std::vector<const Kernel*> kernels_by_cost(const Method& method, const Problem& problem, const Target& target) {
  std::vector<const Kernel*> kernels;
  for (const Kernel& kernel : method.kernels) {
    if (kernel.supports(problem, target) && std::ranges::count(kernels, kernel.bind, &Kernel::bind) == 0)
      kernels.push_back(&kernel);
  }
  std::ranges::stable_sort(kernels, {}, [&](const Kernel* kernel) { return kernel->cost(problem, target); });
  return kernels;
}

// One that ends a block may be chained to the block's first layer, which still reads the residual as it is written.
bool is_projection(const Step& step) {
  const auto* conv = std::get_if<Conv>(&step.op);
  return conv != nullptr && conv->window.rank() == 2 && is_pointwise(conv->window) && step.weights &&
         step.weights->is_coded() && step.weights->shape.rows < step.weights->shape.channels;
}

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(const Target& target) : target_(target) {}

  std::string_view name() const override { return "cpu"; }
  Abilities abilities() const override { return kAbilities; }

  std::optional<Choice> choose(const Step& step) const override {
    const Method* method = method_for(step, target_);
    if (method == nullptr) return std::nullopt;
    return Choice{method->name, is_projection(step) ? 0 : method->overwritable_inputs,
                  method->layout.empty() ? method->name : method->layout,
                  method->layout_variant != nullptr ? method->layout_variant(step, target_) : 0};
  }

  PackedWeights pack(const Step& step, const Weights& weights, int threads) const override {
    return method_named(step.method).pack(step, weights, target_, threads);
  }

  int64_t packed_bytes(const Step& step) const override {
    return method_named(step.method).packed_bytes(step, target_);
  }

  BoundKernel bind(std::string_view method_name, const Problem& problem) const override {
    const Method& method = method_named(method_name);
    return bind_kernel(method, likeliest_kernel(method, problem, target_), problem);
  }

  std::vector<Variant> variants(std::string_view method_name, const Problem& problem) const override {
    const Method& method = method_named(method_name);
    std::vector<Variant> found;
    for (const Kernel* kernel : kernels_by_cost(method, problem, target_))
      found.push_back({std::string(kernel->name), problem.threads});
    const std::string likeliest = found.front().kernel;
    if (std::holds_alternative<Conv>(problem.op) && method.pack != depthwise::pack) {
      for (const int rows : {64, 256, 32, 128}) {
        if (output_rows(problem) > rows / 2 + 16) found.push_back({likeliest, problem.threads, rows});
      }
    }
    for (int threads = problem.threads / 2; threads >= 1; threads /= 2) found.push_back({likeliest, threads});
    return found;
  }

  BoundKernel bind_variant(std::string_view method_name, const Problem& problem,
                           const Variant& variant) const override {
    const Method& method = method_named(method_name);
    const auto kernel = std::ranges::find(method.kernels, variant.kernel, &Kernel::name);
    NYBBLE_ASSERT(kernel != method.kernels.end());
    Problem sized = problem;
    sized.threads = variant.threads;
    sized.block_rows = variant.block_rows;
    return bind_kernel(method, *kernel, sized);
  }

 private:
  BoundKernel bind_kernel(const Method& method, const Kernel& kernel, const Problem& problem) const {
    std::string label(kernel.name.empty() ? name_of(problem.op) : kernel.name);
    if (method.cost != nullptr) label += fmt::format(".{}", method.name);
    if (!problem.layers.empty()) label += fmt::format(".{}", problem.layers[0].method);
    return {fmt::format("{}.{}", label, target_.routines.isa), kernel.bind(problem, target_)};
  }

  Target target_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(const Target& target) { return std::make_unique<CpuBackend>(target); }

}  // namespace nybble::cpu
