#include "import/onnx/heads.h"

#include <algorithm>
#include <cmath>

namespace nybble::onnx {

Term split_heads(const Term& x, int64_t count) {
  const Dims shape = x.shape();
  if (shape.size() == 4) return x;
  if (shape.size() != 3 || count < 1 || count > kLongestAxis)
    fail("its input {} needs four axes, or else three and a number of heads.", dims_text(shape));
  return x.reshape({shape[0], shape[1], count, floor_div(shape[2], count)}).move_axis(2, 1);
}

Term merge_heads(const Term& heads) {
  const Dims shape = heads.shape();
  return heads.move_axis(1, 2).reshape({shape[0], shape[2], shape[1] * shape[3]});
}

// Neighbouring heads share a matrix, so their rows make one product.
Term multiply_heads(const Term& rows, const Term& matrices) {
  const Dims left = rows.shape();
  const Dims right = matrices.shape();
  if (left[1] == right[1]) return rows.apply(MatMul{}, {matrices});
  const Term grouped = rows.reshape({left[0], right[1], floor_div(left[1], right[1]) * left[2], left[3]});
  return grouped.apply(MatMul{}, {matrices}).reshape({left[0], left[1], left[2], right[3]});
}

Term scaled_queries(const Call& call, const Term& queries, bool zero_is_usual) {
  if (const Attribute* scale = call.find("scale", Attribute::Kind::f);
      scale != nullptr && (scale->f != 0 || !zero_is_usual))
    return queries * scale->f;
  return queries / queries.size(queries.length(3)).apply(Function::sqrt);
}

Term scores_of(const Term& scaled_queries, const Term& keys) {
  return multiply_heads(scaled_queries, keys.move_axis(3, 2));
}

Term soft_capped(const Call& call, const Term& scores) {
  const float cap = call.real("softcap", 0);
  return cap > 0 ? (scores / cap).apply(Function::tanh) * cap : scores;
}

void ScoreBias::hide_later_keys(const Dims& scores, const Term& past, int64_t reach) {
  Builder& builder = past.builder();
  const Term last = past + past.size(std::min(reach, kLongestAxis));
  hide_unless(positions(builder, scores[3], 3, 4) <= positions(builder, scores[2], 2, 4) + last);
}

void ScoreBias::hide_earlier_keys(const Dims& scores, const Term& past, int64_t reach) {
  Builder& builder = past.builder();
  const Term first = past - past.size(std::min(reach, kLongestAxis));
  hide_unless(positions(builder, scores[2], 2, 4) + first <= positions(builder, scores[3], 3, 4));
}

Term ScoreBias::without_blind_rows(const Term& rows) const {
  return sum_ ? where(equal(sum_->reduce(Reduce::Kind::max, sum_->rank() - 1), -kInfinity), 0.0, rows) : rows;
}

Rotation rotation_at(const Term& places, const Term& cosines, const Term& sines, bool pairs_neighbours) {
  return {cosines.gather(0, places), sines.gather(0, places), 2 * cosines.length(1), pairs_neighbours};
}

Term turned_heads(const Term& heads, const Rotation& rotation) {
  const Dims shape = heads.shape();
  const Dims angles = rotation.cosines.shape();
  if (angles.size() != 3 || rotation.sines.rank() != 3)
    fail("its cosines {} need three axes, or two and position ids.", dims_text(angles));
  const Dim pairs = floor_div(rotation.turned, 2);
  heads.builder().assume().require(is_less(-1, pairs) * is_less(rotation.turned, shape[3] + 1) *
                                       is_less(pairs, min(angles[2], rotation.sines.length(2)) + 1),
                                   "it cannot turn {} elements of {} by {}.", {{rotation.turned}, shape, angles});

  // A pair's members lie along an axis of their own.
  const int64_t member_axis = rotation.pairs_neighbours ? 4 : 3;
  Dims paired = {shape[0], shape[1], shape[2], pairs};
  paired.insert(paired.begin() + member_axis, 2);
  const Term members = heads.narrow(3, 0, rotation.turned).reshape(paired);
  const auto factors = [&](const Term& table) { return table.narrow(2, 0, pairs).with_axis(1).with_axis(member_axis); };
  const Term first = members.narrow(member_axis, 0, 1);
  const Term second = members.narrow(member_axis, 1, 1);
  const Term cosines = factors(rotation.cosines);
  const Term sines = factors(rotation.sines);
  const Term y = joined(member_axis, {first * cosines - second * sines, first * sines + second * cosines})
                     .reshape({shape[0], shape[1], shape[2], rotation.turned});
  return rotation.turned == shape[3] ? y : joined(3, {y, heads.narrow(3, rotation.turned, shape[3] - rotation.turned)});
}

}  // namespace nybble::onnx
