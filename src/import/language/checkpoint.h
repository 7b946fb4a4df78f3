#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "formats/gguf.h"
#include "formats/safetensors.h"
#include "quant/weights.h"

namespace nybble::language {

// A model's tensors, from safetensors or GGUF. Each is handed out only in the shape that the caller expects.
class Checkpoint {
 public:
  explicit Checkpoint(const TensorsByName& tensors);
  // Throws if there are no tensors, or some of a type that nybble does not read.
  explicit Checkpoint(const Gguf& gguf);

  bool has(const std::string& name) const { return tensors_.contains(name); }
  // What comes before `name` here: one of `prefixes`, or nothing, as in a model that was saved without its head.
  std::string find_prefix(const std::string& name, std::initializer_list<const char*> prefixes) const;
  // Of a matrix.
  int64_t rows(const std::string& name) const;

  // A view. A transposed matrix is stored as [columns, rows].
  Weights matrix(const std::string& name, int64_t rows, int64_t columns, bool is_transposed = false);
  // In the stored type, and a view, unless it is quantised.
  Tensor floats(const std::string& name, const Shape& shape);
  // Whether `copy` has the very bytes of `original`. If so, it counts as used.
  bool drop_if_copy(const std::string& copy, const std::string& original);

  // A tensor that nothing asked for means that the model is not the one that was built.
  void refuse_unused(FunctionRef<bool(std::string_view name)> is_harmless) const;

 private:
  const GgufTensor& stored(const std::string& name) const;
  const GgufTensor& take(const std::string& name, const Shape& shape);

  std::map<std::string, GgufTensor, std::less<>> tensors_;
  std::set<std::string> used_;
  std::string_view description_;  // What says which tensors there are.
};

}  // namespace nybble::language
