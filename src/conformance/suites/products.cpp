// Look-ups and products of matrices.
#include <cmath>

#include "base/error.h"
#include "conformance/layers.h"
#include "conformance/random_blocks.h"
#include "conformance/suites.h"
#include "quant/quantize.h"

namespace nybble::conformance {
namespace {

std::vector<Weights> lookup_tables() {
  std::vector<Weights> tables;
  for (const DType dtype : {DType::float32, DType::float16, DType::bfloat16})
    tables.push_back(float_weights({"", {1, 300}, 71}, dtype, 1));
  for (const int bits : kCodeWidths) tables.push_back(quantize(tables[0], {bits, bits == 5 ? kWholeRow : 8 * bits}, 1));
  tables.push_back(quantize(float_weights({"", {1, 5}, 71}, DType::float32, 1), {}, 1));
  for (const BlockType& type : block_types()) tables.push_back(random_blocks(type, {71, 1, 512}, 1));
  tables.push_back(two_level_weights({"", {1, 576}, 71}, 6, 1));
  return tables;
}

void expect_right_rows(Subject& subject, const Weights& table) {
  const Note note(subject, table.format.text());
  const Tensor indices = Tensor::from<int64_t>({0, 70, 31, 32, 64, 7}, {2, 3});
  // A kernel may round a product before it adds the offset. Weights and factors are each up to 2.
  const double bound = table.format.scale.symmetric ? 0 : 8 * kEpsilon;
  subject.expect_matches_reference(
      {Lookup{}, {table.format.code.bits % 2 == 0 ? indices : indices.to(DType::int32), {}}, table}, 0, bound);
}

void lookup_gives_the_rows_of_every_format(Subject& subject) {
  for (const Weights& table : lookup_tables()) expect_right_rows(subject, table);
}

void lookup_refuses_an_index_outside_the_table(Subject& subject) {
  const Weights floats = float_weights({"", {1, 32}, 5}, DType::float32, 1);
  for (const Weights& table : {floats, quantize(floats, {}, 1)}) {
    for (const int64_t index : {int64_t{-1}, int64_t{5}, int64_t{1} << 32}) {
      const Case test = {Lookup{}, {Tensor::from<int64_t>({2, index}, {2}), {}}, table};
      subject.expect_refusal(test, fmt::format("the index {} is", index));
    }
  }
}

void mat_mul_batches_broadcast(Subject& subject) {
  const std::vector<std::pair<Shape, Shape>> cases = {
      {{1, 1}, {1, 1}},           {{3, 0}, {0, 2}},        {{2, 1, 7, 33}, {3, 33, 65}},
      {{13, 600}, {2, 600, 17}},  {{2, 1, 70}, {70, 531}}, {{2, 19}, {3, 19, 100}},
      {{14, 50, 8}, {14, 8, 50}}, {{140, 40}, {40, 70}},   {{2, 1, 3, 1, 9, 12}, {2, 1, 2, 12, 20}},
  };
  for (const auto& [a, b] : cases) {
    const Note note(subject, shape_text(a));
    subject.expect_matches_reference({MatMul{}, {random_floats(a, 1), random_floats(b, 2)}}, 0,
                                     2 * kEpsilon * static_cast<double>(a.back()));
  }
}

void mat_mul_integers_wrap(Subject& subject) {
  for (const DType dtype : {DType::int64, DType::uint8})
    subject.expect_matches_reference_if_offered(
        {MatMul{}, {random_integers(dtype, {2, 3, 9}, 1, -99, 99), random_integers(dtype, {9, 5}, 2, -99, 99)}});
  constexpr int kHuge = 1 << 20;
  subject.expect_matches_reference_if_offered({MatMul{},
                                               {random_integers(DType::int32, {2, 1, 35, 7}, 3, -kHuge, kHuge),
                                                random_integers(DType::int32, {3, 7, 19}, 4, -kHuge, kHuge)}});
}

// Past 2^24, where float32 would round.
void mat_mul_float64_is_exact(Subject& subject) {
  for (const int64_t depth : {0, 3, 42})
    subject.expect_matches_reference_if_offered({MatMul{},
                                                 {random_integers(DType::float64, {17, depth}, 1, -99999, 99999),
                                                  random_integers(DType::float64, {2, depth, 11}, 2, -99999, 99999)}});
}

// Q4, at both extremes.
void expect_no_saturation(Subject& subject, int bits) {
  constexpr int64_t kDepth = 4096;
  for (const int byte : {0xff, 0x00}) {
    for (const float activation : {3.0f, -3.0f}) {
      Weights weights = imported_weights({2, 1, kDepth}, bits, 128, false, 0);
      weights.data = random_integers(DType::uint8, weights.data.shape(), 0, byte, byte);
      weights.scales = random_floats(weights.scales.shape(), 0, 1, 1);
      const float want =
          activation * static_cast<float>(kDepth * ((byte == 0 ? 0 : (1 << bits) - 1) - middle_code(bits)));
      subject.for_each_method({Conv{}, {random_floats({5, kDepth}, 0, activation, activation), std::nullopt}, weights},
                              [&](const MethodResult& result) {
                                subject.expect_close(result.outputs.at(0), random_floats({5, 2}, 0, want, want),
                                                     [](int64_t, double y) { return 256 * kEpsilon * std::abs(y); });
                              });
    }
  }
}

void conv_not_a_number_spoils_its_own_row_only(Subject& subject) {
  const Layer layer = {"", {3, 64}, 20};
  for (const float poison : {std::nanf(""), kInfinity}) {
    Tensor x = random_floats(layer.x, 1);
    x.mutable_values<float>()[64 + 45] = poison;
    subject.for_each_method({Conv{}, {x, std::nullopt}, quantize(float_weights(layer, DType::float32, 1), {4, 32}, 1)},
                            [&](const MethodResult& result) {
                              const std::span y = result.outputs.at(0).values<float>();
                              for (size_t i = 0; i < y.size(); ++i)
                                subject.expect(std::isfinite(y[i]) == (i / 20 != 1),
                                               fmt::format("element {} is {}", i, y[i]));
                            });
  }
}

void conv_sums_of_extremes_do_not_saturate(Subject& subject) {
  for (const int bits : kCodeWidths) expect_no_saturation(subject, bits);
}

// Activations overshoot the grid at both ends. Codes span all that they can, or only the middle half.
void expect_right_on_grid(Subject& subject, const Layer& layer, int bits, bool is_narrow, uint32_t seed) {
  Weights weights =
      quantize(float_weights(layer, DType::float32, seed), {bits, bits == 8 ? kWholeRow : 32, seed % 2 == 0}, 1);
  if (is_narrow) weights.data = random_integers(DType::uint8, weights.data.shape(), seed, 64, 192);
  Case test = conv_case(layer, weights, seed);
  test.inputs[Conv::kUnit] = Tensor::from<float>({0.013f}, {});
  test.inputs[Conv::kZero] = Tensor::from<float>({seed % 3 == 0 ? 0.0f : 100.0f}, {});
  if (subject.is_offered(test)) subject.expect_matches_reference(test, 0, error_bound(test, weights, "grid"));
}

void conv_on_a_grid(Subject& subject) {
  uint32_t variant = 0;
  for (const auto& [bits, is_narrow] : {std::pair{8, false}, {8, true}, {4, false}, {6, false}}) {
    const Note note(subject, fmt::format("{} bits{}", bits, is_narrow ? ", narrow" : ""));
    for_each_layer(subject, variant++, [&, width = bits, narrow = is_narrow](const Layer& layer, uint32_t seed) {
      expect_right_on_grid(subject, layer, width, narrow, seed);
    });
  }
}

void conv_an_empty_depth_leaves_the_bias(Subject& subject) {
  subject.expect_matches_reference(
      {Conv{}, {random_floats({3, 0}, 1), random_floats({5, 0}, 2), random_floats({5}, 3)}});
}

}  // namespace

std::vector<Suite> product_suites() {
  return {
      {"Lookup", "GivesTheRowsOfEveryFormat", lookup_gives_the_rows_of_every_format},
      {"Lookup", "RefusesAnIndexOutsideTheTable", lookup_refuses_an_index_outside_the_table},
      {"MatMul", "BatchesBroadcast", mat_mul_batches_broadcast},
      {"MatMul", "Float64IsExact", mat_mul_float64_is_exact},
      {"MatMul", "IntegersWrap", mat_mul_integers_wrap},
      {"Conv", "NotANumberSpoilsItsOwnRowOnly", conv_not_a_number_spoils_its_own_row_only},
      {"Conv", "SumsOfExtremesDoNotSaturate", conv_sums_of_extremes_do_not_saturate},
      {"Conv", "OnAGrid", conv_on_a_grid},
      {"Conv", "AnEmptyDepthLeavesTheBias", conv_an_empty_depth_leaves_the_bias},
  };
}

}  // namespace nybble::conformance
