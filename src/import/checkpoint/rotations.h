// A GGUF file's prism.hadamard keys. Such a file's weights were rotated before they were quantised, which spreads their
// outliers. A layer undoes that by giving its input the same rotation: signs, and then a Hadamard transform.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "formats/gguf.h"
#include "quant/input_transform.h"

namespace nybble::families {

struct Rotations {
  int64_t block = 0;
  std::map<int64_t, std::vector<float>> signs;  // By the input's width. Empty if there are none.
  std::set<std::string> unapplied;              // The tensors that nothing has asked about yet.
  std::set<std::string> tensors;
  // A delta net's output layer takes its heads in transformers' order, and not in GGUF's.
  bool groups_value_heads = false;

  static Rotations of(const Gguf& gguf);

  // Nothing if the tensor is not rotated.
  std::optional<Hadamard> take(const std::string& tensor, int64_t width);
  void refuse_unapplied() const;
};

}  // namespace nybble::families
