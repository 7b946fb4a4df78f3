#include "cpu/backend.h"

#include <algorithm>

#include "base/error.h"

namespace nybble::cpu {
namespace {

// The cheapest row of a table that supports `subject`; null if none does.
template <class Row, class Subject>
const Row* cheapest(std::span<const Row> table, const Subject& subject, const Target& target) {
  const Row* best = nullptr;
  double best_cost = 0;
  for (const Row& row : table) {
    if (!row.supports(subject, target)) continue;
    const double cost = row.cost != nullptr ? row.cost(subject, target) : 0;
    if (best != nullptr && cost >= best_cost) continue;
    best = &row;
    best_cost = cost;
  }
  return best;
}

const Method& method_named(std::string_view name) {
  const auto found = std::ranges::find(methods(), name, &Method::name);
  NYBBLE_ASSERT(found != methods().end());
  return *found;
}

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(const Target& target) : target_(target) {}

  std::string_view name() const override { return "cpu"; }

  std::optional<Choice> choose(const Step& step) const override {
    const Method* method = cheapest(methods(), step, target_);
    if (method == nullptr) return std::nullopt;
    return Choice{method->name, method->overwritable_inputs, method->layout.empty() ? method->name : method->layout};
  }

  PackedWeights pack(const Step& step, const Weights& weights, int threads) const override {
    return method_named(step.method).pack(step, weights, target_, threads);
  }

  BoundKernel bind(std::string_view method_name, const Problem& problem) const override {
    const Method& method = method_named(method_name);
    const Kernel* kernel = cheapest(method.kernels, problem, target_);
    NYBBLE_ASSERT(kernel != nullptr);
    std::string label(kernel->name.empty() ? name_of(problem.op) : kernel->name);
    if (method.cost != nullptr) label += fmt::format(".{}", method.name);
    return {fmt::format("{}.{}", label, target_.routines.isa), kernel->bind(problem, target_)};
  }

 private:
  Target target_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(const Target& target) { return std::make_unique<CpuBackend>(target); }

}  // namespace nybble::cpu
