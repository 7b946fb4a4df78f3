// Walks the members of a plan's records. A new operation, or a record that gains a member, does not compile until it
// has the right count here. It then serialises with no more work.
#pragma once

#include <tuple>
#include <type_traits>

#include "ir/flat_dims.h"
#include "plan/serialize.h"

namespace nybble {

template <class Record, class... Choices>
constexpr bool kIsOneOf = (std::is_same_v<Record, Choices> || ...);

template <class R>
constexpr int field_count() {
  if (kIsOneOf<R, MatMul, NormGradient, Lookup, If, Translate, ConvChain>) return 0;
  if (kIsOneOf<R, Cast, Reshape, Transpose, Expand, Concat, Gather, Iota, Softmax, ReadSizes, Scatter, Cumulate, Loop,
               Reinterpret, Fourier, Suppress, Formula, Blend, CachedConv, Route, Experts>)
    return 1;
  if (kIsOneOf<R, Norm, TopIndices, Random, ByteGrid, Formula::Part, Type, Use, PlanPort, NamedPlan, FlatTerm, FlatDim,
               EncoderInfo>)
    return 2;
  if (kIsOneOf<R, Elementwise, Slice, Pad, Sizes, Reduce, Pool, Recode, Recurrence, Attention, WeightShape,
               WeightFormat, CompiledModel>)
    return 3;
  if (kIsOneOf<R, AttentionHeads, Requantization, Requirement, Buffer, Segment, Plan, CachedAttention, VisionInfo>)
    return 4;
  if (kIsOneOf<R, Conv, Window, TensorInfo, WeightScale>) return 5;
  if (kIsOneOf<R, WeightCode>) return 6;
  if (kIsOneOf<R, Program, FlatAtom>) return 7;
  if (kIsOneOf<R, Step>) return 8;
  if (kIsOneOf<R, DecoderInfo>) return 9;
  return -1;
}

// A reference to each member, in order.
template <class Record>
auto fields_of(Record& record) {
  constexpr int kCount = field_count<std::remove_const_t<Record>>();
  static_assert(kCount >= 0, "give this record's number of members in field_count");
  if constexpr (kCount == 0) {
    static_assert(std::is_empty_v<Record>, "correct this record's number of members in field_count");
    return std::tie();
  } else if constexpr (kCount == 1) {
    auto& [a] = record;
    return std::tie(a);
  } else if constexpr (kCount == 2) {
    auto& [a, b] = record;
    return std::tie(a, b);
  } else if constexpr (kCount == 3) {
    auto& [a, b, c] = record;
    return std::tie(a, b, c);
  } else if constexpr (kCount == 4) {
    auto& [a, b, c, d] = record;
    return std::tie(a, b, c, d);
  } else if constexpr (kCount == 5) {
    auto& [a, b, c, d, e] = record;
    return std::tie(a, b, c, d, e);
  } else if constexpr (kCount == 6) {
    auto& [a, b, c, d, e, f] = record;
    return std::tie(a, b, c, d, e, f);
  } else if constexpr (kCount == 7) {
    auto& [a, b, c, d, e, f, g] = record;
    return std::tie(a, b, c, d, e, f, g);
  } else if constexpr (kCount == 8) {
    auto& [a, b, c, d, e, f, g, h] = record;
    return std::tie(a, b, c, d, e, f, g, h);
  } else {
    auto& [a, b, c, d, e, f, g, h, i] = record;
    return std::tie(a, b, c, d, e, f, g, h, i);
  }
}

// The highest value of each enumeration that a record holds.
constexpr DType last_value(DType /*type*/) { return DType::boolean; }
constexpr Function last_value(Function /*type*/) { return Function::select; }
constexpr Pad::Mode last_value(Pad::Mode /*type*/) { return Pad::Mode::wrap; }
constexpr Pool::Kind last_value(Pool::Kind /*type*/) { return Pool::Kind::average_with_pads; }
constexpr Reduce::Kind last_value(Reduce::Kind /*type*/) { return Reduce::Kind::last_argmin; }
constexpr Scatter::Kind last_value(Scatter::Kind /*type*/) { return Scatter::Kind::max; }
constexpr Space last_value(Space /*type*/) { return Space::branch; }
constexpr Codebook last_value(Codebook /*type*/) { return Codebook::iq3_s; }

}  // namespace nybble
