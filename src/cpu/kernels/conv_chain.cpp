#include "cpu/kernels/depthwise_bands.h"
#include "cpu/kernels/kernels.h"

namespace nybble::cpu::conv_chain {
namespace {

// Each launch but the last leaves its output in scratch.
class LaunchesInTurn final : public Launch {
 public:
  // `output` is that of the last layer that the launch runs.
  void add(LaunchPtr launch, size_t first_layer, const Operand& output) {
    const int64_t offset = parts_.empty() ? 0 : parts_.back().output_end;
    own_scratch_bytes_ = std::max(own_scratch_bytes_, launch->scratch_bytes());
    parts_.push_back(
        {std::move(launch), first_layer, offset, offset + round_up(output.size * output.element_bytes(), kAlignment)});
  }

  int64_t scratch_bytes() const override { return parts_.back().output_offset + own_scratch_bytes_; }
  int64_t copy_bytes() const override { return parts_.front().launch->copy_bytes(); }
  void make_copy(const std::byte* packed, std::byte* copy) const override {
    parts_.front().launch->make_copy(packed, copy);
  }

  void run(const Arguments& arguments) const override {
    const std::byte* input = arguments.inputs[Conv::kX];
    for (const Part& part : parts_) {
      std::byte* const output = &part == &parts_.back() ? arguments.outputs[0] : arguments.scratch + part.output_offset;
      Arguments own = arguments.layer(part.first_layer);
      own.outputs = {&output, 1};
      own.scratch += parts_.back().output_offset;
      if (part.first_layer == 0) own.weights_copy = arguments.weights_copy;
      part.launch->run(*ArgumentsWith(own, Conv::kX, input));
      input = output;
    }
  }

 private:
  struct Part {
    LaunchPtr launch;
    size_t first_layer;
    int64_t output_offset;
    int64_t output_end;
  };

  std::vector<Part> parts_;
  int64_t own_scratch_bytes_ = 0;
};

bool can_end_block(const Problem& chain) {
  const auto is_byte_product = [&](size_t layer) {
    return method_named(chain.layers[layer].method).pack == byte_conv::pack;
  };
  const Problem& depthwise = chain.layers[1].problem;
  const Window& window = std::get<Conv>(chain.layers[2].problem.op).window;
  return is_byte_product(0) && is_byte_product(2) && is_pointwise(window) && element_count(window.strides) == 1 &&
         !depthwise.has_input(Conv::kResidual) && !depthwise.has_input(Conv::kGate);
}

}  // namespace

// If the image's size is open, the kernel that is bound decides whether bands pay.
bool supports(const Step& step, const Target& target) {
  if (step.layers.empty() || method_named(step.layers[0].method).bind_with_depthwise == nullptr ||
      step.layers[1].method != "depthwise")
    return false;
  const Problem chain = typical_problem(step);
  const Dims& input = step.reads[Conv::kX].type.shape;
  const bool is_size_known = std::ranges::all_of(std::span(input).subspan(1), &Dim::is_constant);
  const auto suits = is_size_known ? DepthwiseBands::pays : DepthwiseBands::can_follow;
  return suits(chain.layers[0].problem, chain.layers[1].problem, target) &&
         (step.layers.size() == 2 || can_end_block(chain));
}

bool bands_pay(const Problem& problem, const Target& target) {
  return DepthwiseBands::pays(problem.layers[0].problem, problem.layers[1].problem, target);
}

// Threads can only split the lines, and each band reads all the weights.
bool block_pays(const Problem& problem, const Target& target) {
  constexpr int64_t kLeastLinesPerThread = 3;
  return problem.layers.size() == 3 && bands_pay(problem, target) &&
         problem.layers[1].problem.outputs[0].shape[1] >= kLeastLinesPerThread * problem.threads;
}

template <size_t Together>
LaunchPtr bind(const Problem& problem, const Target& target) {
  std::vector<ChainLayer> layers = problem.layers;
  for (ChainLayer& layer : layers) layer.problem.threads = problem.threads;
  if (Together == 3) return byte_conv::bind_block(layers[0].problem, layers[1].problem, layers[2].problem, target);
  auto launches = std::make_unique<LaunchesInTurn>();
  if (Together == 2) {
    launches->add(method_named(layers[0].method).bind_with_depthwise(layers[0].problem, layers[1].problem, target), 0,
                  layers[1].problem.outputs[0]);
  }
  for (size_t index = Together; index < layers.size(); ++index) {
    const auto& [method, layer] = layers[index];
    launches->add(layer.writes_nothing() ? make_launch([](const Arguments&) {})
                                         : likeliest_kernel(method_named(method), layer, target).bind(layer, target),
                  index, layer.outputs[0]);
  }
  return launches;
}

template LaunchPtr bind<0>(const Problem&, const Target&);
template LaunchPtr bind<2>(const Problem&, const Target&);
template LaunchPtr bind<3>(const Problem&, const Target&);

}  // namespace nybble::cpu::conv_chain
