// The input of a model that reads whole texts at once and keeps no state: input_ids [batch, length], and its mask.
#pragma once

#include <array>
#include <optional>

#include "import/blocks/net.h"

namespace nybble::families {

class TextBatch {
 public:
  // `longest` only bounds the length that the model is planned for.
  TextBatch(Net& net, int64_t longest);

  const Dim& size() const { return size_; }
  const Dim& length() const { return length_; }
  const Term& tokens() const { return tokens_; }
  // Booleans, if the import asks for attention_mask.
  const std::optional<Term>& mask() const { return mask_; }
  // Nothing unless the import asks for it. `is_exported` says that an ONNX export would require it.
  std::optional<Term> optional_input(const char* name, bool is_exported) const;

  // int32 [batch * length], as a decoder's rows have them: each one's position, and its text's length.
  Term row_positions() const;
  Term row_lengths() const;

  // Each input has a row for each token, on one axis or two. The result has the queries' shape.
  Term attend(const Attention& op, const std::array<Term, 3>& qkv, const Rotation& rotation = {}) const;

  // From [batch, length, width] to [batch, width], without what the mask hides.
  Term mean(const Term& x) const;
  Term last(const Term& x, std::optional<int64_t> padding_token) const;

 private:
  Net& net_;
  Dim size_;
  Dim length_;
  Term tokens_;
  std::optional<Term> mask_;
};

}  // namespace nybble::families
