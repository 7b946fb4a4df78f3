#include "import/blocks/text_batch.h"

#include <algorithm>

namespace nybble::families {
namespace {

constexpr int64_t kUsualTextLength = 128;

}  // namespace

TextBatch::TextBatch(Net& net, int64_t longest)
    : net_(net),
      size_(net.builder.new_length("batch", 1)),
      length_(net.builder.new_length("length", std::clamp<int64_t>(longest, 1, kUsualTextLength))),
      tokens_(net.term(net.builder.input("input_ids", {DType::int64, {size_, length_}}))) {
  net.builder.name_nodes("attention_mask");
  if (const std::optional<Term> mask = optional_input("attention_mask", true)) mask_ = mask->cast(DType::boolean);
}

std::optional<Term> TextBatch::optional_input(const char* name, bool is_exported) const {
  if (net_.import.overridden_inputs.contains(name))
    return net_.term(net_.builder.input(name, {DType::int64, {size_, length_}}));
  const auto axis_names = is_exported ? std::vector<std::string>{"batch", "length"} : std::vector<std::string>(2);
  net_.model.optional_inputs.push_back({name, DType::int64, {-1, -1}, axis_names, true});
  return std::nullopt;
}

Term TextBatch::row_positions() const {
  return positions(net_.builder, length_, 1, 2).cast(DType::int32).expand({size_, length_}).flatten();
}

Term TextBatch::row_lengths() const { return tokens_.size(length_).cast(DType::int32).expand({size_ * length_}); }

Term TextBatch::attend(const Attention& op, const std::array<Term, 3>& qkv, const Rotation& rotation) const {
  std::vector<ValueId> inputs = {qkv[0].id(), qkv[1].id(), qkv[2].id(), rotation.cosines, rotation.sines};
  for (ValueId& input : inputs) {
    if (input != kAbsent && net_.builder.rank(input) == 2)
      input = net_.builder.reshape(input, {size_, length_, net_.builder.shape(input).back()});
  }
  inputs.push_back(mask_ ? mask_->id() : kAbsent);
  const Term mixed = net_.term(net_.builder.add(op, std::move(inputs)));
  return qkv[0].rank() == 2 ? mixed.reshape(qkv[0].shape()) : mixed;
}

Term TextBatch::mean(const Term& x) const {
  const Term weights = (mask_ ? mask_->cast(DType::float32) : x.filled(1, {size_, length_})).with_axis(2);
  return ((x * weights).reduce(Reduce::Kind::sum, 1) / weights.reduce(Reduce::Kind::sum, 1)).at(1, 0);
}

Term TextBatch::last(const Term& x, std::optional<int64_t> padding_token) const {
  Term places = positions(net_.builder, length_, 1, 2).expand({size_, length_});
  if (mask_) places = where(*mask_, places, 0.0);
  if (padding_token) places = where(equal(tokens_, static_cast<double>(*padding_token)), 0.0, places);
  const Term rows =
      places.reduce(Reduce::Kind::max, 1).flatten() + positions(net_.builder, size_) * places.size(length_);
  return x.reshape({size_ * length_, x.shape().back()}).gather(0, rows);
}

}  // namespace nybble::families
