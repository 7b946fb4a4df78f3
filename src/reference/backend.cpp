#include "reference/backend.h"

#include "reference/operations.h"

namespace nybble::reference {
namespace {

constexpr std::string_view kName = "reference";

class ReferenceLaunch final : public Launch {
 public:
  explicit ReferenceLaunch(Problem problem) : problem_(std::move(problem)) {}

  void run(const Arguments& arguments) const override {
    Call call = {.caches = arguments.caches};
    for (size_t i = 0; i < problem_.inputs.size(); ++i)
      call.inputs.push_back({problem_.inputs[i], arguments.inputs[i]});
    for (size_t i = 0; i < problem_.outputs.size(); ++i)
      call.outputs.push_back({problem_.outputs[i], arguments.outputs[i]});
    std::visit(
        [&](const auto& op) {
          if constexpr (requires { reference::run(op, call); }) {
            reference::run(op, call);
          } else {
            const auto view = strided_view(op, call.inputs[0].shape, call.outputs[0].shape.size());
            NYBBLE_ASSERT(view.has_value());
            reference::run(*view, call);
          }
        },
        problem_.op);
  }

 private:
  Problem problem_;
};

class ReferenceBackend final : public Backend {
 public:
  std::string_view name() const override { return kName; }

  std::optional<Choice> choose(const Step& step) const override {
    return step.layers.empty() ? std::optional(Choice{kName}) : std::nullopt;
  }

  // Decodes to [rows, channels, taps] floats: the form in which weights arrive at run time.
  PackedWeights pack(const Step& /*step*/, const Weights& weights, int /*threads*/) const override {
    const WeightShape& shape = weights.format.shape;
    Tensor memory = Tensor::zeros(DType::float32, {shape.rows, shape.channels, shape.taps});
    const std::span<float> target = memory.mutable_values<float>();
    std::vector<float> values(shape.depth());
    for (int64_t row = 0; row < shape.rows; ++row) {
      const int64_t rows_each = weights.matrices().front().format.shape.rows;
      const Weights& matrix = weights.matrices()[row / rows_each];
      matrix.read_row(row % rows_each, values);
      for (int64_t k = 0; k < shape.depth(); ++k) {
        target[(row * shape.channels + k % shape.channels) * shape.taps + k / shape.channels] =
            matrix.row_factor(row % rows_each) * values[k];
      }
    }
    return {memory, weights.format};
  }

  int64_t packed_bytes(const Step& step) const override {
    return step.weights.value().shape.size() * int64_t{sizeof(float)};
  }

  BoundKernel bind(std::string_view /*method*/, const Problem& problem) const override {
    return {fmt::format("{}.{}", name_of(problem.op), kName), std::make_unique<ReferenceLaunch>(problem)};
  }
};

}  // namespace

const Backend& backend() {
  static const ReferenceBackend instance;
  return instance;
}

}  // namespace nybble::reference
