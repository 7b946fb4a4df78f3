#include "nybble/ops.h"

#include <cmath>

#include "base/elements.h"
#include "base/error.h"
#include "base/memory.h"
#include "cpu/instruction_sets.h"
#include "cpu/kernels/kernels.h"
#include "runtime/backends.h"

namespace nybble::ops {
namespace {

// One of a kernel's inputs or outputs.
struct Argument {
  std::string_view name;
  const Tensor* given = nullptr;  // Null when absent.
  // What the kernel uses in its place, where that needs float32 and the caller has a narrower type.
  std::optional<Tensor> widened = {};

  const Tensor* used() const { return widened ? &*widened : given; }
};

// Checks a norm's tensors against its x.
class NormArguments {
 public:
  NormArguments(const Tensor& x, int64_t axis) : x_(x) {
    const int64_t rank = std::ssize(x.shape());
    if (x.dtype() != DType::float32 && !is_half_width_float(x.dtype()))
      fail("x is {}. Convert it to float32, float16 or bfloat16.", name_of(x.dtype()));
    if (axis < -rank || axis >= rank)
      fail("x has the shape {}, which has no axis {}. Give the first axis to normalise.", shape_text(x.shape()), axis);
    const std::span<const int64_t> shape = x.shape();
    rows_ = element_count(shape.first(axis < 0 ? axis + rank : axis));
    length_ = element_count(shape.last(axis < 0 ? -axis : rank - axis));
  }

  Shape matrix() const { return {rows_, length_}; }

  Argument like_x(std::string_view name, const Tensor& tensor) const {
    if (tensor.dtype() != x_.dtype() || tensor.shape() != x_.shape()) {
      fail("{} is {} {}, but x is {} {}. Make the two agree.", name, name_of(tensor.dtype()),
           shape_text(tensor.shape()), name_of(x_.dtype()), shape_text(x_.shape()));
    }
    return {name, &tensor};
  }

  Argument per_row(std::string_view name, const Tensor* tensor) const {
    if (tensor != nullptr && (tensor->dtype() != DType::float32 || tensor->size() != rows_)) {
      fail("{} is {} {}. Give it one float32 for each of x's {} rows.", name, name_of(tensor->dtype()),
           shape_text(tensor->shape()), rows_);
    }
    return {name, tensor};
  }

  Argument per_column(std::string_view name, const std::optional<Tensor>& tensor) const {
    if (!tensor) return {name};
    const bool is_wide = tensor->dtype() == DType::float32;
    if ((!is_wide && tensor->dtype() != x_.dtype()) || tensor->size() != length_) {
      fail("{} is {} {}. Give it the {} elements of a row, in float32 or x's type.", name, name_of(tensor->dtype()),
           shape_text(tensor->shape()), length_);
    }
    return {name, &*tensor, is_wide ? std::nullopt : std::optional(tensor->to(DType::float32))};
  }

 private:
  const Tensor& x_;
  int64_t rows_;
  int64_t length_;
};

const Tensor* if_given(const std::optional<Tensor>& tensor) { return tensor ? &*tensor : nullptr; }

void check_no_overlap(const Argument& output, const Argument& other) {
  if (&output == &other || output.given == nullptr || other.given == nullptr) return;
  const auto begin = [](const Argument& argument) { return reinterpret_cast<uintptr_t>(argument.given->data()); };
  const auto end = [&](const Argument& argument) { return begin(argument) + argument.given->byte_size(); };
  if (std::max(begin(output), begin(other)) < std::min(end(output), end(other)))
    fail("{} overlaps {} in memory. Give it a buffer of its own.", output.name, other.name);
}

// The first output may take the place of the first input.
void check_memory(std::span<const Argument> inputs, std::span<const Argument> outputs) {
  const bool is_in_place = outputs[0].given->data() == inputs[0].given->data();
  for (const std::span<const Argument> side : {inputs, outputs}) {
    for (const Argument& argument : side) {
      if (argument.given != nullptr && !is_aligned(*argument.given))
        fail("{} is not aligned for its type. Copy it with Tensor::to.", argument.name);
      for (const Argument& output : outputs) {
        if (!is_in_place || &output != outputs.data() || &argument != inputs.data()) check_no_overlap(output, argument);
      }
    }
  }
  for (const Argument& output : outputs) {
    if (output.given != nullptr) in_context(output.name, [&] { output.given->mutable_data(); });
  }
}

// The first input and the first output are seen as `matrix`.
void run_kernel(const Op& op, decltype(cpu::Kernel::bind) bind, const Shape& matrix, std::span<const Argument> inputs,
                std::span<const Argument> outputs, const KernelOptions& options) {
  check_memory(inputs, outputs);
  const auto operand_of = [](const Tensor* tensor) {
    return tensor != nullptr ? Operand{true, tensor->dtype(), tensor->shape(), tensor->size()} : Operand();
  };
  Problem problem = {.op = op, .threads = runtime::resolve_threads(options.threads)};
  std::vector<const std::byte*> reads;
  for (const Argument& input : inputs) {
    problem.inputs.push_back(operand_of(input.used()));
    reads.push_back(input.given != nullptr ? input.used()->data() : nullptr);
  }
  std::vector<std::byte*> writes;
  for (const Argument& output : outputs) {
    problem.outputs.push_back(operand_of(output.used()));
    writes.push_back(output.given != nullptr ? output.used()->mutable_data() : nullptr);
  }
  problem.inputs[0].shape = problem.outputs[0].shape = matrix;
  const cpu::Target target = {cpu::routines_for(choose_isa(options.isa))};
  if (problem.writes_nothing()) return;

  const std::unique_ptr<Launch> launch = bind(problem, target);
  // From the heap and not zeroed: fresh pages for each call could cost more than the kernel.
  const auto scratch = std::make_unique_for_overwrite<std::byte[]>(launch->scratch_bytes() + kAlignment);
  launch->run({reads, writes, scratch.get() + -reinterpret_cast<uintptr_t>(scratch.get()) % kAlignment});
  for (const Argument& output : outputs) {
    if (!output.widened) continue;
    convert_elements(DType::float32, output.widened->data(), output.given->dtype(), output.given->mutable_data(),
                     output.given->size());
  }
}

void norm_forward(const NormForward& norm, bool rms, const KernelOptions& options) {
  if (rms && norm.mean) fail("an RMS norm has no mean. Leave it out.");
  if (norm.epsilon < 0 || !std::isfinite(norm.epsilon))
    fail("epsilon is {}. Give a finite number that is not negative.", norm.epsilon);
  const NormArguments check(norm.x, norm.axis);
  const Argument inputs[] = {
      {"x", &norm.x}, check.per_column("scale", norm.scale), check.per_column("bias", norm.bias)};
  const Argument outputs[] = {check.like_x("y", norm.y), check.per_row("mean", if_given(norm.mean)),
                              check.per_row("inverse_deviation", if_given(norm.inverse_deviation))};
  run_kernel(Norm{rms, norm.epsilon}, cpu::bind_norm, check.matrix(), inputs, outputs, options);
}

void norm_backward(const NormBackward& norm, bool rms, const KernelOptions& options) {
  if (rms && norm.mean) fail("an RMS norm has no mean. Leave it out.");
  if (!rms && !norm.mean) fail("the mean is missing. Give the one that layer_norm saved.");
  const NormArguments check(norm.x, norm.axis);
  const Argument inputs[] = {check.like_x("dy", norm.dy),
                             {"x", &norm.x},
                             check.per_column("scale", norm.scale),
                             check.per_row("mean", if_given(norm.mean)),
                             check.per_row("inverse_deviation", &norm.inverse_deviation)};
  const Argument outputs[] = {check.like_x("dx", norm.dx), check.per_column("dscale", norm.dscale),
                              check.per_column("dbias", norm.dbias)};
  run_kernel(NormGradient{}, cpu::bind_norm_gradient, check.matrix(), inputs, outputs, options);
}

}  // namespace

void layer_norm(const NormForward& norm, const KernelOptions& options) {
  in_context("layer_norm", [&] { norm_forward(norm, false, options); });
}

void layer_norm_backward(const NormBackward& norm, const KernelOptions& options) {
  in_context("layer_norm_backward", [&] { norm_backward(norm, false, options); });
}

void rms_norm(const NormForward& norm, const KernelOptions& options) {
  in_context("rms_norm", [&] { norm_forward(norm, true, options); });
}

void rms_norm_backward(const NormBackward& norm, const KernelOptions& options) {
  in_context("rms_norm_backward", [&] { norm_backward(norm, true, options); });
}

}  // namespace nybble::ops
