#include "runtime/device/piecewise_launch.h"

#include <cstring>

#include "base/byte_count.h"
#include "base/cancellation.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/shape.h"
#include "runtime/device/pieces.h"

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
  PiecewiseLaunch(DeviceModel& model, const BoundStep& bound, const Tensor* packed, std::vector<Piece> pieces)
      : model_(model), step_(*bound.step), whole_(bound.problem), packed_(packed), pieces_(std::move(pieces)) {
    for (const Piece& piece : pieces_) kernels_.push_back(model.backend().bind(step_.method, piece.problem));
  }

  const std::string& kernel_name() const { return kernels_.front().name; }
  // Where each piece's operands are gathered, one at a time.
  int64_t scratch_bytes() const override {
    int64_t bytes = 0;
    for (const Piece& piece : pieces_) bytes = std::max(bytes, largest_operand_bytes(piece.problem));
    return bytes;
  }

  void run(const Arguments& arguments) const override {
    gpu::StepRegions memory;
    try {
      memory = memory_for_any_piece();
    } catch (const DeviceError& error) {
      return run_on_host(error.what(), arguments);
    }
    const std::unique_ptr<gpu::Queue> queue = model_.device().make_queue(false);
    for (size_t i = 0; i < pieces_.size(); ++i) {
      Cancellation::current().check();
      run_piece(pieces_[i], static_cast<const gpu::DeviceLaunch&>(*kernels_[i].launch), memory, *queue, arguments);
    }
  }

 private:
  int64_t input_bytes(const Problem& problem, size_t index) const {
    return index == kWeightsInput && packed_ != nullptr
               ? 0
               : problem.inputs[index].size * problem.inputs[index].element_bytes();
  }

  static int64_t output_bytes(const Problem& problem, size_t index) {
    return problem.outputs[index].size * problem.outputs[index].element_bytes();
  }

  gpu::StepRegions memory_for_any_piece() const {
    const auto largest = [&](const auto& bytes_of_piece) {
      int64_t bytes = 0;
      for (size_t i = 0; i < pieces_.size(); ++i) bytes = std::max(bytes, bytes_of_piece(i));
      return bytes == 0 ? gpu::Region() : gpu::Region::whole(model_.device().allocate(bytes));
    };
    gpu::StepRegions memory = {
        .scratch = largest([&](size_t piece) { return kernels_[piece].launch->scratch_bytes(); }),
        .fault = gpu::Region::whole(model_.device().allocate(gpu::kFaultBytes))};
    if (packed_ != nullptr) memory.weights = model_.packed_weights(step_, *packed_);
    for (size_t i = 0; i < whole_.inputs.size(); ++i)
      memory.inputs.push_back(largest([&](size_t piece) { return input_bytes(pieces_[piece].problem, i); }));
    for (size_t i = 0; i < whole_.outputs.size(); ++i)
      memory.outputs.push_back(largest([&](size_t piece) { return output_bytes(pieces_[piece].problem, i); }));
    return memory;
  }

  void run_on_host(const std::string& cause, Arguments arguments) const {
    if (model_.options().no_fallback) fail("{}. Leave out --no-fallback to run it on the CPU.", cause);
    BoundStep bound = {&step_, whole_};
    model_.stand_ins().bind(bound, packed_);
    model_.notify(bound, cause);
    const std::shared_ptr<std::byte> scratch = allocate(bound.kernel.launch->scratch_bytes());
    arguments.scratch = scratch.get();
    bound.kernel.launch->run(arguments);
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

  DeviceModel& model_;
  const Step& step_;
  Problem whole_;
  const Tensor* packed_;
  std::vector<Piece> pieces_;
  std::vector<BoundKernel> kernels_;
};

}  // namespace

BoundKernel bind_in_pieces(DeviceModel& model, const BoundStep& bound, const Tensor* packed) {
  const int64_t limit = model.largest_operand();
  std::optional<std::vector<Piece>> pieces = cut_into_pieces(bound.problem, limit);
  if (!pieces) {
    throw DeviceError(fmt::format("it has a tensor of {} that cannot be split, and the device takes at most {} in one",
                                  bytes_text(largest_operand_bytes(bound.problem)), bytes_text(limit)));
  }
  const size_t count = pieces->size();
  auto launch = std::make_unique<PiecewiseLaunch>(model, bound, packed, *std::move(pieces));
  std::string name = fmt::format("{} in {} pieces", launch->kernel_name(), count);
  return {std::move(name), std::move(launch)};
}

}  // namespace nybble::runtime
