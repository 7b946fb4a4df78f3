// Reductions, softmax, norms, and the operations whose results depend on an order.
#include <fmt/core.h>

#include <bit>
#include <cmath>

#include "base/elements.h"
#include "base/shape.h"
#include "conformance/suites.h"

namespace nybble::conformance {
namespace {

void reduce_every_kind_along_every_axis(Subject& subject) {
  using Kind = Reduce::Kind;
  for (const Shape& shape : {Shape{3, 1, 2}, Shape{2, 131, 19}, Shape{1, 3, 1100}}) {
    for (auto kind = Kind::sum; kind <= Kind::last_argmin; kind = static_cast<Kind>(static_cast<int>(kind) + 1)) {
      for (const Reduce& op : {Reduce{kind, 0}, Reduce{kind, 1}, Reduce{kind, 2}, Reduce{kind, 1, 2}}) {
        const Note note(subject, fmt::format("kind {} of {} from axis {}", static_cast<int>(kind), shape_text(shape),
                                             op.first_axis));
        // In fp32, each factor of a product adds a rounding, and they add up like a random walk.
        const double walk = kind == Kind::product ? subject.gpu_ulps(std::sqrt(element_count(shape))) : 0;
        subject.expect_matches_reference({op, {random_floats(shape, 1, 0.99f, 1.01f)}},
                                         kind <= Kind::product ? 16 * kEpsilon + walk : 0);
        const Tensor ties = random_integers(DType::float32, shape, 2, -1, 1);
        ties.mutable_values<float>()[4] = kNan;
        subject.expect_matches_reference({op, {ties}}, 2 * kEpsilon);
      }
    }
  }
  for (const Kind kind : {Kind::sum, Kind::max, Kind::min, Kind::product})
    subject.expect_matches_reference({Reduce{kind, 1}, {random_floats({2, 0, 3}, 1)}});
}

void reduce_integers_and_booleans(Subject& subject) {
  using enum Reduce::Kind;
  for (const DType dtype : {DType::int64, DType::int32, DType::uint8, DType::boolean}) {
    for (const Reduce::Kind kind : {sum, max, mean, product, min, last_argmin}) {
      if (dtype == DType::boolean && kind != max && kind != min) continue;
      const Note note(subject, fmt::format("kind {} of {}", static_cast<int>(kind), name_of(dtype)));
      subject.expect_matches_reference_if_offered({Reduce{kind, 1}, {random_integers(dtype, {2, 37, 3}, 1, -2, 9)}});
      subject.expect_matches_reference_if_offered({Reduce{kind, 1}, {random_integers(dtype, {2, 3, 261}, 2, -2, 9)}});
      subject.expect_matches_reference_if_offered({Reduce{kind, 1}, {random_integers(dtype, {3, 21}, 3, -2, 9)}});
      if (kind != last_argmin)
        subject.expect_matches_reference_if_offered({Reduce{kind, 1}, {Tensor::zeros(dtype, {2, 0})}});
    }
  }
}

void softmax_any_length_and_size(Subject& subject) {
  for (const bool log : {false, true}) {
    for (const int64_t length : {1, 2, 15, 16, 25, 65, 1500, 5000}) {
      // Subtracting the largest rounds by up to 20 epsilon, which the exponential makes a relative error.
      subject.expect_matches_reference({Softmax{log}, {random_floats({length < 25 ? 37 : 7, length}, 1, -10, 10)}},
                                       32 * kEpsilon, log ? 8 * kEpsilon : 0);
    }
    subject.expect_matches_reference({Softmax{log}, {floats({1e30f, -1e30f, -kInfinity, 1e30f, 0})}}, 4 * kEpsilon);
    subject.expect_matches_reference({Softmax{log}, {floats({1, kNan, 2})}});
  }
}

void norm_any_length_with_its_statistics(Subject& subject) {
  for (const bool rms : {false, true}) {
    for (const int64_t length : {1, 3, 16, 33, 130, 1100, 5000}) {
      const Tensor x = random_floats({2, 9, length}, 1, 4, 6);
      subject.expect_matches_reference({Norm{rms}, {x}}, 4 * kEpsilon, 4 * kEpsilon);
      subject.expect_matches_reference({Norm{rms}, {x, random_floats({length}, 2), random_floats({length}, 3)}},
                                       4 * kEpsilon, 8 * kEpsilon);
    }
  }
}

// One step of a 16-bit result, by which a rounding that is almost a tie may differ from the reference's.
double rounding_step(DType dtype) {
  if (dtype == DType::float32) return 0;
  return dtype == DType::float16 ? 0x1p-10 : 0x1p-7;
}

void norm_sixteen_bit_rows_have_float32_statistics(Subject& subject) {
  for (const DType dtype : {DType::float16, DType::bfloat16}) {
    for (const bool rms : {false, true}) {
      for (const int64_t length : {1, 7, 16, 35, 1100}) {
        // N3: the variance is beyond fp16.
        const Tensor x = random_floats({5, length}, 1, -900, 1500).to(dtype);
        const Case test = {Norm{rms}, {x, random_floats({length}, 2), random_floats({length}, 3)}};
        const std::vector<Tensor> want = run_reference(test);
        subject.for_each_method(test, [&](const MethodResult& result) {
          subject.expect_close(result.outputs[Norm::kY], want[Norm::kY],
                               [&](int64_t, double y) { return rounding_step(dtype) * std::abs(y) + 8 * kEpsilon; });
          subject.expect_close(result.outputs[Norm::kMean], want[Norm::kMean],
                               [](int64_t, double) { return 1500 * 4 * kEpsilon; });
          subject.expect_close(result.outputs[Norm::kInverseDeviation], want[Norm::kInverseDeviation],
                               [](int64_t, double r) { return 4 * kEpsilon * r; });
        });
      }
    }
  }
}

void norm_sixteen_bit_results_round_to_even_and_overflow(Subject& subject) {
  // With a scale of 0, y is the bias.
  const Tensor bias = floats({1 + 0x1p-11f, 1 + 0x3p-11f, 1 + 0x1p-8f, 1 + 0x3p-8f, 65519, 65520, -1e9f, 3.4e38f,
                              0x3p-25f, kInfinity, kNan, std::bit_cast<float>(0x7fffffff)});
  for (const DType dtype : {DType::float16, DType::bfloat16}) {
    const Tensor x = random_floats(bias.shape(), 1).to(dtype);
    subject.for_each_method(
        {Norm{}, {x, Tensor::zeros(DType::float32, bias.shape()), bias}}, [&](const MethodResult& result) {
          subject.expect_close(result.outputs[Norm::kY], bias.to(dtype), [](int64_t, double) { return 0; });
        });
  }
}

void expect_gradient_matches_reference(Subject& subject, const Shape& shape, DType dtype, bool rms, bool has_scale) {
  const Note note(subject, fmt::format("{} {}, rms {}", shape_text(shape), name_of(dtype), rms));
  const Tensor x = random_floats(shape, 1, 4, 6).to(dtype);
  const std::vector<Tensor> saved = run_reference({Norm{rms, 0.25f}, {x}});
  const Case test = {
      NormGradient{},
      {random_floats(shape, 2).to(dtype), x, has_scale ? std::optional(random_floats({shape.back()}, 3)) : std::nullopt,
       rms ? std::nullopt : std::optional(saved[Norm::kMean]), saved[Norm::kInverseDeviation]}};
  const std::vector<Tensor> want = run_reference(test);
  // Every term is below 4, and the errors of a sum's terms add in squares.
  const double sum_error = 16 * kEpsilon * std::sqrt(static_cast<double>(saved[Norm::kMean].size()));
  subject.for_each_method(test, [&](const MethodResult& result) {
    subject.expect_close(result.outputs[NormGradient::kDx], want[NormGradient::kDx],
                         [&](int64_t, double dx) { return rounding_step(dtype) * std::abs(dx) + 16 * kEpsilon; });
    for (const size_t sum : {NormGradient::kDscale, NormGradient::kDbias})
      subject.expect_close(result.outputs[sum], want[sum], [&](int64_t, double) { return sum_error; });
  });
}

void norm_gradient_any_shape_and_type(Subject& subject) {
  // Around the edges of a vector, a tile of rows, a block of rows and a block of a row's sum.
  const Shape shapes[] = {{1}, {3, 3}, {4, 16}, {0, 5}, {2, 9, 130}, {129, 17}, {33, 257}, {5, 1100}};
  for (const Shape& shape : shapes) {
    for (const DType dtype : {DType::float32, DType::float16, DType::bfloat16}) {
      expect_gradient_matches_reference(subject, shape, dtype, false, true);
      expect_gradient_matches_reference(subject, shape, dtype, true, dtype == DType::float16);
    }
  }
  if (!subject.is_sample())
    expect_gradient_matches_reference(subject, {50'021, 10}, DType::float32, false, false);  // N6
}

void norm_statistics_are_stable(Subject& subject) {
  subject.expect_matches_reference({Norm{}, {floats({50001, 50002, 50003})}}, 4 * kEpsilon);  // N1
  subject.expect_matches_reference({Norm{}, {random_floats({3, 999}, 1, 1e6f, 1e6f + 2)}}, 4 * kEpsilon,
                                   4 * kEpsilon);                                                         // As N1
  subject.expect_matches_reference({Norm{}, {random_floats({300'007}, 1)}}, 4 * kEpsilon, 4 * kEpsilon);  // N4
  for (const float value : {4321.0f, 0.1f, 1234567.9f}) {                                                 // N2
    const Tensor bias = random_floats({100}, 1);
    subject.for_each_method(
        {Norm{}, {random_floats({100}, 1, value, value), std::nullopt, bias}}, [&](const MethodResult& result) {
          subject.expect_close(result.outputs.at(Norm::kY), bias, exactly);
          subject.expect(result.outputs.at(Norm::kMean).values<float>()[0] == value,
                         "the mean of equal values is not that value");
          const float inverse = result.outputs.at(Norm::kInverseDeviation).values<float>()[0];
          subject.expect(std::abs(inverse - 316.23) <= 0.005, fmt::format("the inverse deviation is {}", inverse));
        });
  }
}

void ordered_operations_on_each_type(Subject& subject) {
  using enum Scatter::Kind;
  for (const DType dtype : {DType::float32, DType::float64, DType::int32, DType::int64}) {
    const Note note(subject, name_of(dtype));
    // They are small integers, so that there are ties, and no order of operations rounds.
    const auto numbers = [&](const Shape& shape, int largest) {
      return random_integers(dtype, shape, 1, -largest, largest);
    };
    for (const Shape& shape : {Shape{3, 1, 1}, Shape{2, 700, 3}, Shape{150, 9, 67}}) {
      subject.expect_matches_reference_if_offered({Cumulate{}, {numbers(shape, 99)}});
      subject.expect_matches_reference_if_offered({Cumulate{true}, {numbers(shape, shape[1] < 10 ? 4 : 1)}});
    }
    const Tensor rows = numbers({70, 301}, 20);
    if (is_float(dtype)) {
      int64_t place = 5;
      for (const float special : {kNan, -0.0f, -kNan, kInfinity, -kInfinity, 0.1f, -0.1f})
        store_double(dtype, rows.mutable_data(), place++, special);
    }
    for (const int64_t count : {1, 17, 301}) {
      for (const bool largest : {false, true})
        subject.expect_matches_reference_if_offered({TopIndices{count, largest}, {rows}});
    }
    for (const Scatter::Kind kind : {replace, add, multiply, min, max})
      subject.expect_matches_reference_if_offered(
          {Scatter{kind}, {rows, random_integers(DType::int64, {90}, 2, -70, 69), numbers({90, 301}, 3)}});
  }
}

void ordered_booleans_are_ranked(Subject& subject) {
  for (const int highest : {0, 1}) {
    const Tensor rows = random_integers(DType::boolean, {3, 203}, 1, 0, highest);
    for (const int64_t count : {1, 90, 203}) {
      for (const bool largest : {false, true})
        subject.expect_matches_reference_if_offered({TopIndices{count, largest}, {rows}});
    }
  }
}

void ordered_boxes_are_suppressed(Subject& subject) {
  const Tensor boxes = random_integers(DType::float32, {2, 150, 4}, 1, 0, 9);
  const std::span<float> corners = boxes.mutable_values<float>();
  for (size_t i = 0; i < corners.size(); ++i) corners[i] += i % 4 >= 2 ? corners[i - 2] : 0;
  const Tensor scores = random_integers(DType::float32, {2, 3, 150}, 2, 0, 40);
  for (const int64_t count : {1, 20, 150}) {
    subject.expect_matches_reference_if_offered(
        {Suppress{count}, {boxes, scores, Tensor::from<float>({0.25f}, {}), Tensor::from<float>({7}, {})}});
  }
}

void signals_of_any_length(Subject& subject) {
  for (const int64_t length : {1, 2, 20, 64, 97, 251, 360, 502}) {
    for (const bool inverse : {false, true}) {
      const Case test = {Fourier{inverse}, {random_floats({5, length, 2}, 1)}};
      if (subject.is_offered(test)) subject.expect_matches_reference(test, 2 * kEpsilon, 1e-12);
    }
  }
  subject.expect_matches_reference_if_offered({Random{70001, 5}, {}});
  subject.expect_matches_reference_if_offered({Reinterpret{DType::int32}, {random_floats({3, 37}, 1)}});
}

}  // namespace

std::vector<Suite> row_suites() {
  return {
      {"Reduce", "EveryKindAlongEveryAxis", reduce_every_kind_along_every_axis},
      {"Reduce", "IntegersAndBooleans", reduce_integers_and_booleans},
      {"Ordered", "OperationsOnEachType", ordered_operations_on_each_type},
      {"Ordered", "BooleansAreRanked", ordered_booleans_are_ranked},
      {"Ordered", "BoxesAreSuppressed", ordered_boxes_are_suppressed},
      {"Signals", "OfAnyLength", signals_of_any_length},
      {"Softmax", "AnyLengthAndSize", softmax_any_length_and_size},
      {"Norm", "AnyLengthWithItsStatistics", norm_any_length_with_its_statistics},
      {"Norm", "SixteenBitRowsHaveFloat32Statistics", norm_sixteen_bit_rows_have_float32_statistics},
      {"Norm", "SixteenBitResultsRoundToEvenAndOverflow", norm_sixteen_bit_results_round_to_even_and_overflow},
      {"NormGradient", "AnyShapeAndType", norm_gradient_any_shape_and_type},
      {"Norm", "StatisticsAreStable", norm_statistics_are_stable},
  };
}

}  // namespace nybble::conformance
