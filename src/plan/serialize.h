// A compiled model to bytes and back. Only the build that wrote the bytes can read them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "ir/decoder.h"
#include "nybble/tensor_info.h"
#include "plan/plan.h"

namespace nybble {

// All that a model needs of its source in order to run.
struct CompiledModel {
  Program program;
  std::vector<TensorInfo> optional_inputs;
  std::optional<DecoderInfo> decoder;
};

struct Serialized {
  std::string records;
  // The records hold only their types and shapes, so that their elements can be stored where they can be mapped.
  std::vector<Tensor> tensors;
};

Serialized serialize(const CompiledModel& model);

// Gives the next of Serialized::tensors.
using TensorSupplier = FunctionRef<Tensor(DType, const Shape&)>;

// Throws if the records are cut short or ill-formed. The program must still pass `verify` before it runs.
CompiledModel deserialize(std::string_view records, TensorSupplier next_tensor);

}  // namespace nybble
