#pragma once

#include <memory>
#include <set>
#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "formats/gguf.h"
#include "import/checkpoint/coded_modules.h"
#include "quant/source_tensor.h"

namespace nybble::families {

// Throws if there are no tensors, or some of a type that nybble does not read.
TensorCatalog gguf_tensors(const Gguf& gguf);

// A model's tensors, from safetensors or GGUF. Each is handed out only in the shape that the caller expects.
class Checkpoint {
 public:
  // For messages: what says which tensors there are, and what to do if they are others.
  struct Wording {
    std::string_view description;
    std::string_view remedy;
  };

  Checkpoint(TensorCatalog& tensors, const Wording& wording, CodedModules coded);

  bool has(const std::string& name) const { return coded_.contains(name) || tensors_.find(name) != nullptr; }
  // A saved model lists a tensor that it had no use for, but leaves its elements out.
  bool has_elements(const std::string& name) const;
  bool is_saved() const;
  // What comes before `name` here: one of `prefixes`, or nothing, as in a model that was saved without its head.
  std::string find_prefix(const std::string& name, std::initializer_list<const char*> prefixes) const;
  const Shape& shape(const std::string& name) const { return stored(name)->shape; }
  bool is_coded_module(const std::string& name) const { return coded_.contains(name); }
  // Of a matrix.
  int64_t rows(const std::string& name) const;

  // It is read only when it is folded or packed.
  std::shared_ptr<SourceTensor> take(const std::string& name, const Shape& shape);
  // `count` of a matrix's rows, from `first`. A transposed matrix is stored as [columns, rows].
  Weights matrix(const std::string& name, int64_t rows, int64_t columns, bool is_transposed, int64_t first,
                 int64_t count);
  // Any matrix that can be cut from a tensor of this shape.
  Weights matrix(const std::string& name, const Shape& shape, Arrangement arrangement, const WeightShape& matrix_shape);
  // Unless empty, the input that each of its columns takes.
  Shape input_order(const std::string& name) const {
    return coded_.contains(name) ? coded_.at(name).input_order : Shape();
  }
  // In the stored type, and a view, unless it is quantised.
  Tensor floats(const std::string& name, const Shape& shape);
  // Whether `copy` has the very bytes of `original`. If so, it counts as used, and becomes another name for it.
  bool drop_if_copy(const std::string& copy, const std::string& original);

  // Counts those whose names start so as used.
  void pass_over(const std::string& prefix);
  // A tensor that nothing asked for means that the model is not the one that was built.
  void refuse_unused(FunctionRef<bool(std::string_view name)> is_harmless, std::string_view remedy) const;

 private:
  std::shared_ptr<SourceTensor> stored(const std::string& name) const;

  TensorCatalog& tensors_;
  CodedModules coded_;
  std::set<std::string> used_;
  Wording wording_;
};

}  // namespace nybble::families
