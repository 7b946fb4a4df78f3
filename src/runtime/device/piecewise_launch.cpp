#include "runtime/device/piecewise_launch.h"

#include <cstring>
#include <numeric>

#include "base/cancellation.h"
#include "base/error.h"
#include "base/shape.h"

namespace nybble::runtime {
namespace {

// Calls visit(offset in the whole, offset in the part, bytes) for each run of neighbours that the two share.
void for_each_run(const Operand& whole, const Operand& part, const Shape& start,
                  FunctionRef<void(int64_t, int64_t, int64_t)> visit) {
  if (part.size == 0) return;
  const Shape strides = dense_strides(whole.shape);
  size_t outer_axes = part.shape.size();
  while (outer_axes > 0 && part.shape[outer_axes - 1] == whole.shape[outer_axes - 1]) --outer_axes;
  outer_axes -= outer_axes > 0 ? 1 : 0;
  const int64_t length = part.span_size(outer_axes, part.shape.size());
  for (int64_t run = 0; run < part.size / length; ++run) {
    int64_t offset = outer_axes < start.size() ? start[outer_axes] * strides[outer_axes] : 0;
    int64_t rest = run;
    for (size_t axis = outer_axes; axis-- > 0; rest /= part.shape[axis])
      offset += (start[axis] + rest % part.shape[axis]) * strides[axis];
    visit(offset * part.element_bytes(), run * length * part.element_bytes(), length * part.element_bytes());
  }
}

class PiecewiseLaunch final : public Launch {
 public:
  PiecewiseLaunch(DevicePlatform& platform, const BoundStep& bound, std::span<const Piece> pieces)
      : platform_(platform),
        step_(*bound.step),
        whole_(bound.problem),
        pieces_(pieces.begin(), pieces.end()),
        input_bytes_(whole_.inputs.size()),
        output_bytes_(whole_.outputs.size()) {
    for (const Piece& piece : pieces_) {
      kernels_.push_back(platform.backend().bind(step_.method, piece.problem));
      device_scratch_bytes_ = std::max(device_scratch_bytes_, kernels_.back().launch->scratch_bytes());
      for (size_t i = 0; i < input_bytes_.size(); ++i)
        input_bytes_[i] = std::max(input_bytes_[i], input_bytes(piece.problem, i));
      for (size_t i = 0; i < output_bytes_.size(); ++i)
        output_bytes_[i] = std::max(output_bytes_[i], output_bytes(piece.problem, i));
    }
  }

  int64_t device_bytes() const {
    return std::reduce(input_bytes_.begin(), input_bytes_.end(), device_scratch_bytes_ + gpu::kFaultBytes) +
           std::reduce(output_bytes_.begin(), output_bytes_.end());
  }

  const std::string& kernel_name() const { return kernels_.front().name; }
  // Where each piece's operands are gathered, one at a time.
  int64_t scratch_bytes() const override {
    int64_t bytes = 0;
    for (const Piece& piece : pieces_) bytes = std::max(bytes, largest_operand_bytes(piece.problem));
    return bytes;
  }

  void run(const Arguments& arguments) const override {
    const gpu::StepRegions memory = memory_for_any_piece(arguments);
    const std::unique_ptr<gpu::Queue> queue = platform_.device().make_queue(false);
    for (size_t i = 0; i < pieces_.size(); ++i) {
      Cancellation::current().check();
      run_piece(pieces_[i], *kernels_[i].launch->on_device(), memory, *queue, arguments);
    }
  }

 private:
  static int64_t input_bytes(const Problem& problem, size_t index) {
    return index == kWeightsInput && problem.weights
               ? 0
               : problem.inputs[index].size * problem.inputs[index].element_bytes();
  }

  static int64_t output_bytes(const Problem& problem, size_t index) {
    return problem.outputs[index].size * problem.outputs[index].element_bytes();
  }

  gpu::StepRegions memory_for_any_piece(const Arguments& arguments) const {
    const auto allocate = [&](int64_t bytes) {
      return bytes == 0 ? gpu::Region() : gpu::Region::whole(platform_.device().allocate(bytes));
    };
    gpu::StepRegions memory = {.scratch = allocate(device_scratch_bytes_), .fault = allocate(gpu::kFaultBytes)};
    if (step_.weights) {
      // They were uploaded as the program was loaded.
      const Shape bytes = {platform_.backend().packed_bytes(step_)};
      const void* const packed = arguments.inputs[kWeightsInput];
      memory.weights = platform_.packed_weights(step_, Tensor::borrow(DType::uint8, bytes, packed));
    }
    std::ranges::transform(input_bytes_, std::back_inserter(memory.inputs), allocate);
    std::ranges::transform(output_bytes_, std::back_inserter(memory.outputs), allocate);
    return memory;
  }

  void run_piece(const Piece& piece, const gpu::DeviceLaunch& launch, gpu::StepRegions regions, gpu::Queue& queue,
                 const Arguments& arguments) const {
    const Problem& problem = piece.problem;
    std::byte* const staging = arguments.scratch;
    std::array<int32_t, gpu::kFaultBytes / 4> fault = {};
    for (size_t i = 0; i < problem.inputs.size(); ++i) {
      const Operand& input = problem.inputs[i];
      regions.inputs[i] = regions.inputs[i].part(0, input_bytes(problem, i));
      if (regions.inputs[i].bytes == 0) continue;
      for_each_run(whole_.inputs[i], input, piece.input_starts[i],
                   [&](int64_t in_whole, int64_t in_part, int64_t bytes) {
                     std::memcpy(staging + in_part, arguments.inputs[i] + in_whole, bytes);
                   });
      queue.write(regions.inputs[i], staging);
      queue.finish();
    }
    for (size_t i = 0; i < problem.outputs.size(); ++i)
      regions.outputs[i] = regions.outputs[i].part(0, output_bytes(problem, i));

    std::vector<gpu::Call> calls;
    launch.add_calls(regions, calls);
    queue.write(regions.fault, reinterpret_cast<const std::byte*>(fault.data()));
    queue.finish();
    queue.run(calls);
    queue.read(reinterpret_cast<std::byte*>(fault.data()), regions.fault);
    queue.finish();
    launch.check_fault(fault);

    for (size_t i = 0; i < problem.outputs.size(); ++i) {
      queue.read(staging, regions.outputs[i]);
      queue.finish();
      for_each_run(whole_.outputs[i], problem.outputs[i], piece.output_starts[i],
                   [&](int64_t in_whole, int64_t in_part, int64_t bytes) {
                     std::memcpy(arguments.outputs[i] + in_whole, staging + in_part, bytes);
                   });
    }
  }

  DevicePlatform& platform_;
  const Step& step_;
  Problem whole_;
  std::vector<Piece> pieces_;
  std::vector<BoundKernel> kernels_;
  // The most of any piece.
  Shape input_bytes_;
  Shape output_bytes_;
  int64_t device_scratch_bytes_ = 0;
};

}  // namespace

int64_t bind_in_pieces(DevicePlatform& platform, BoundStep& bound, std::span<const Piece> pieces) {
  auto launch = std::make_unique<PiecewiseLaunch>(platform, bound, pieces);
  const int64_t bytes = launch->device_bytes();
  bound.kernel.name = fmt::format("{} in {} pieces", launch->kernel_name(), pieces.size());
  bound.kernel.launch = std::move(launch);
  bound.is_makeshift = true;
  return bytes;
}

}  // namespace nybble::runtime
