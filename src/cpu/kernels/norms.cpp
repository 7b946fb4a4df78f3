// Layer norm and RMS norm, and their gradients. Threads split the rows.
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/launch.h"

namespace nybble::cpu {
namespace {

FloatType float_type_of(const Operand& operand) {
  if (operand.dtype == DType::float16) return FloatType::half;
  return operand.dtype == DType::bfloat16 ? FloatType::bfloat : FloatType::single;
}

int64_t count_norm_rows(const Operand& x) { return x.span_size(0, x.shape.size() - 1); }

// Null stays null.
template <class T>
T* skip_if_present(T* values, int64_t count) {
  return values != nullptr ? values + count : nullptr;
}

// dscale and dbias are sums over all rows. Each block of rows is summed by one thread, and the blocks' sums are then
// added in order in double precision. Only the row length decides a block's size, so no bit depends on the threads.
// The blocks go in rounds, so that the scratch does not grow with their number.
class NormGradientLaunch final : public Launch {
 public:
  NormGradientLaunch(const Problem& problem, const Target& target)
      : routines_(target.routines.norms),
        type_(float_type_of(problem.inputs[0])),
        threads_(problem.threads),
        lanes_(target.routines.lanes),
        rows_(count_norm_rows(problem.inputs[0])),
        length_(problem.inputs[0].shape.back()),
        row_bytes_(length_ * problem.inputs[0].element_bytes()),
        stride_(round_up(length_, kColumnsPerPiece)),
        block_rows_(length_ < kLongRow ? kShortRowsPerBlock : kLongRowsPerBlock),
        blocks_(divide_up(rows_, block_rows_)),
        blocks_per_round_(std::min(blocks_, std::max<int64_t>(2 * threads_, kFloatsPerRound / stride_))),
        scratch_(threads_) {
    for (const size_t output : kSummedOutputs) {
      if (!problem.outputs[output].present) continue;
      sums_[output] = scratch_.add_shared<float>(blocks_per_round_ * stride_);
      totals_[output] = scratch_.add_shared<double>(stride_);
    }
  }

  int64_t scratch_bytes() const override { return scratch_.bytes(); }

  void run(const Arguments& arguments) const override {
    // With no rows there is still one round, which writes zeros.
    int64_t first_block = 0;
    do {
      const int64_t blocks = std::min(blocks_per_round_, blocks_ - first_block);
      Ranges(blocks, block_rows_ * (8 * length_ / lanes_ + 40), threads_).run([&](int64_t first, int64_t count, int) {
        for (int64_t place = first; place < first + count; ++place) run_block(arguments, first_block + place, place);
      });
      add_round(arguments, blocks, first_block == 0);
      first_block += blocks;
    } while (first_block < blocks_);
  }

 private:
  static constexpr size_t kSummedOutputs[] = {NormGradient::kDscale, NormGradient::kDbias};
  static constexpr int64_t kLongRow = 256;
  static constexpr int64_t kShortRowsPerBlock = 128;
  static constexpr int64_t kLongRowsPerBlock = 32;
  static constexpr int64_t kFloatsPerRound = int64_t{1} << 17;
  static constexpr int64_t kColumnsPerPiece = kAlignment / sizeof(float);

  // Null if the output is absent.
  float* block_sums(const Arguments& arguments, size_t output, int64_t place) const {
    return arguments.outputs[output] != nullptr ? scratch_.get(arguments, sums_[output]) + place * stride_ : nullptr;
  }

  void run_block(const Arguments& arguments, int64_t block, int64_t place) const {
    const int64_t first = block * block_rows_;
    routines_.backward({
        .rows = std::min(block_rows_, rows_ - first),
        .length = length_,
        .type = type_,
        .dy = arguments.inputs[NormGradient::kDy] + first * row_bytes_,
        .x = arguments.inputs[NormGradient::kX] + first * row_bytes_,
        .scale = arguments.input<float>(NormGradient::kScale),
        .mean = skip_if_present(arguments.input<float>(NormGradient::kMean), first),
        .inverse_deviation = arguments.input<float>(NormGradient::kInverseDeviation) + first,
        .dx = arguments.outputs[NormGradient::kDx] + first * row_bytes_,
        .dscale = block_sums(arguments, NormGradient::kDscale, place),
        .dbias = block_sums(arguments, NormGradient::kDbias, place),
    });
  }

  void add_round(const Arguments& arguments, int64_t blocks, bool is_first) const {
    Ranges(stride_ / kColumnsPerPiece, 8 * blocks + 8, threads_).run([&](int64_t first, int64_t count, int) {
      const int64_t column = first * kColumnsPerPiece;
      for (const size_t output : kSummedOutputs) {
        if (arguments.outputs[output] == nullptr) continue;
        routines_.add_blocks({block_sums(arguments, output, 0) + column, blocks, stride_,
                              std::min(count * kColumnsPerPiece, length_ - column), is_first,
                              scratch_.get(arguments, totals_[output]) + column,
                              arguments.output<float>(output) + column});
      }
    });
  }

  NormRoutines routines_;
  FloatType type_;
  int threads_;
  int lanes_;
  int64_t rows_;
  int64_t length_;
  int64_t row_bytes_;
  int64_t stride_;  // Between the blocks' sums, in floats.
  int64_t block_rows_;
  int64_t blocks_;
  int64_t blocks_per_round_;
  Scratch scratch_;
  // By output.
  Scratch::Shared<float> sums_[NormGradient::kDbias + 1];
  Scratch::Shared<double> totals_[NormGradient::kDbias + 1];
};

}  // namespace

LaunchPtr bind_norm(const Problem& problem, const Target& target) {
  const Norm op = std::get<Norm>(problem.op);
  const Operand& x = problem.inputs[Norm::kX];
  const FloatType type = float_type_of(x);
  const int64_t length = x.shape.back();
  const int64_t row_bytes = length * x.element_bytes();
  const Ranges rows(count_norm_rows(x), 5 * length / target.routines.lanes + 100, problem.threads);
  return make_launch([=, forward = target.routines.norms.forward](const Arguments& arguments) {
    rows.run([&](int64_t first, int64_t count, int) {
      forward({count, length, type, op.rms, op.epsilon, arguments.inputs[Norm::kX] + first * row_bytes,
               arguments.input<float>(Norm::kScale), arguments.input<float>(Norm::kBias),
               arguments.outputs[Norm::kY] + first * row_bytes,
               skip_if_present(arguments.output<float>(Norm::kMean), first),
               skip_if_present(arguments.output<float>(Norm::kInverseDeviation), first)});
    });
  });
}

LaunchPtr bind_norm_gradient(const Problem& problem, const Target& target) {
  return std::make_unique<NormGradientLaunch>(problem, target);
}

}  // namespace nybble::cpu
