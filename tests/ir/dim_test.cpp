#include "ir/dim.h"

#include <array>
#include <cmath>
#include <random>

#include "support/files.h"

namespace nybble {

void PrintTo(const Dim& dim, std::ostream* stream) { *stream << dim.text(); }  // NOLINT(readability-identifier-naming)

namespace {

Dim length(int id) { return Dim::length_symbol(id, "n" + std::to_string(id), 7); }

// Values of two lengths and a number.
constexpr std::array<std::array<int64_t, 3>, 8> kPoints = {
    {{0, 0, 0}, {1, 0, -1}, {0, 1, 1}, {1, 1, -5}, {2, 1, 3}, {1, 6, -2}, {7, 7, 7}, {12, 5, -9}}};

// A Dim beside what plain arithmetic gives at each point. NaN marks where it has no value.
struct Sample {
  Dim dim;
  std::array<double, kPoints.size()> values;
};

struct Operation {
  Dim (*on_dims)(const Dim&, const Dim&);
  double (*on_numbers)(double, double);
};

using D = const Dim&;
constexpr auto kOperations = std::to_array<Operation>({
    {[](D a, D b) { return a + b; }, [](double a, double b) { return a + b; }},
    {[](D a, D b) { return a - b; }, [](double a, double b) { return a - b; }},
    {[](D a, D b) { return a * b; }, [](double a, double b) { return a * b; }},
    {[](D a, D b) { return floor_div(a, b); }, [](double a, double b) { return std::floor(a / b); }},
    {ceil_div, [](double a, double b) { return std::ceil(a / b); }},
    {[](D a, D b) { return min(a, b); }, [](double a, double b) { return std::min(a, b); }},
    {[](D a, D b) { return max(a, b); }, [](double a, double b) { return std::max(a, b); }},
    {is_less, [](double a, double b) { return a < b ? 1.0 : 0.0; }},
    {is_equal, [](double a, double b) { return a == b ? 1.0 : 0.0; }},
    {[](D a, D b) { return broadcast(a, b); },
     [](double a, double b) {
       if (a < 0 || b < 0 || (a != b && a != 1 && b != 1)) return std::nan("");
       return a == 1 ? b : a;
     }},
});

std::vector<Sample> leaves(std::mt19937& random) {
  std::vector<Sample> samples = {{length(0)}, {length(1)}, {Dim::number_symbol(2, "k")}};
  for (size_t point = 0; point < kPoints.size(); ++point) {
    for (size_t id = 0; id < samples.size(); ++id) samples[id].values[point] = static_cast<double>(kPoints[point][id]);
  }
  for (const int64_t constant : {int64_t{1}, int64_t{2}, static_cast<int64_t>(random() % 13) - 4}) {
    samples.emplace_back(Sample{constant}).values.fill(static_cast<double>(constant));
  }
  return samples;
}

TEST(Dim, AgreesWithPlainArithmeticAndNeverOverstatesAnOrder) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 1500; ++trial) {
    std::vector<Sample> samples = leaves(random);
    for (int step = 0; step < 7; ++step) {
      const Sample a = random() % 2 == 0 ? samples.back() : samples[random() % samples.size()];
      const Sample b = samples[random() % samples.size()];
      const Operation& operation = kOperations[random() % kOperations.size()];
      if (b.dim == 0) continue;
      Sample& result = samples.emplace_back(Sample{operation.on_dims(a.dim, b.dim)});
      for (size_t point = 0; point < kPoints.size(); ++point) {
        const double x = a.values[point];
        const double y = b.values[point];
        const double want = std::isnan(x + y) ? NAN : operation.on_numbers(x, y);
        result.values[point] = std::abs(want) < 1e6 ? want : NAN;
        if (std::isnan(result.values[point])) continue;
        ASSERT_EQ(DimEvaluator(kPoints[point])(result.dim), want)
            << a.dim.text() << " with " << b.dim.text() << " gave " << result.dim.text() << " at point " << point;
        ASSERT_FALSE(x < y && a.dim.is_at_least(b.dim)) << a.dim.text() << " >= " << b.dim.text();
        ASSERT_FALSE(y < x && b.dim.is_at_least(a.dim)) << b.dim.text() << " >= " << a.dim.text();
      }
    }
  }
}

TEST(Dim, SimplifiesWhatRealModelsCompute) {
  const Dim batch = length(0);
  const Dim n = length(1);
  const auto strided = [](const Dim& size, int64_t kernel) { return floor_div(size + kernel / 2 * 2 - kernel, 2) + 1; };
  EXPECT_EQ(floor_div(batch * n * 384, batch * 32 * n), 12) << "a reshape's -1";
  EXPECT_EQ(strided(strided(n, 7), 3), ceil_div(n, 4)) << "two routes to one image size";
  EXPECT_EQ(strided(n, 3), strided(n, 1)) << "a residual and its shortcut";
  EXPECT_EQ(min(n, Dim(INT32_MAX)), n) << "a slice to the end";
  EXPECT_EQ(broadcast(n, min(n, Dim(512))), n) << "position embeddings";
  EXPECT_EQ(select(is_equal(n, -1), 1, n), n) << "an expand's -1";
  EXPECT_EQ((batch + n) * (batch - n), batch * batch - n * n);
}

TEST(Dim, ALengthOfOneBroadcastsAgainstAnEmptyPrefix) {
  const Dim dim = broadcast(length(0) + 1, min(length(0) + 1, length(1)));
  EXPECT_EQ(DimEvaluator(kPoints[0])(dim), 0);
}

TEST(Dim, ComparesWithTheExtremesThatMeanToTheEnd) {
  for (const int64_t extreme : {INT64_MIN, INT64_MAX}) {
    EXPECT_EQ(is_less(extreme, length(0)), extreme < 0 ? 1 : 0);
    EXPECT_EQ(is_less(length(0), extreme), extreme < 0 ? 0 : 1);
  }
  EXPECT_FALSE(Dim(INT64_MAX - 1).is_at_least(Dim(INT64_MAX) - length(0)));
}

TEST(Dim, ReportsOverflowAndDivisionByZero) {
  const Dim n = length(0);
  const std::array<int64_t, 1> longest = {kLongestAxis};
  EXPECT_THAT([] { return Dim(INT64_MAX) + 1; }, test::fails_with("overflows"));
  EXPECT_THAT([&] { return DimEvaluator(longest)(n * n * n); }, test::fails_with("overflows"));
  EXPECT_THAT([&] { return DimEvaluator(kPoints[0])(floor_div(Dim(4), n)); }, test::fails_with("zero"));
}

}  // namespace
}  // namespace nybble
