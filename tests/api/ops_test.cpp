#include <numeric>

#include "api/sample_models.h"

namespace nybble::test {
namespace {

using testing::FloatNear;
using testing::Pointwise;

Tensor vector_of(const std::vector<float>& values) { return Tensor::from(values, {std::ssize(values)}); }
Tensor room_for(Shape shape, DType dtype = DType::float32) { return Tensor::zeros(dtype, std::move(shape)); }

// One forward and one backward pass, with everything that they write.
struct Training {
  Tensor y, mean, inverse, dx, dscale, dbias;

  Training(bool rms, const Tensor& x, const Tensor& scale, const Tensor& dy, int64_t axis = -1, int threads = 0)
      : y(x.to(x.dtype())),
        mean(room_for({x.size() / scale.size()})),
        inverse(room_for(mean.shape())),
        dx(dy.to(dy.dtype())),
        dscale(scale.to(scale.dtype())),
        dbias(scale.to(scale.dtype())) {
    const std::optional<Tensor> saved = rms ? std::nullopt : std::optional(mean);
    (rms ? ops::rms_norm : ops::layer_norm)({y, scale, std::nullopt, y, saved, inverse, axis}, {threads});
    (rms ? ops::rms_norm_backward : ops::layer_norm_backward)({dx, x, scale, saved, inverse, dx, dscale, dbias, axis},
                                                              {threads});
  }

  std::vector<std::vector<float>> results() const {
    std::vector<std::vector<float>> all;
    for (const Tensor& tensor : {y, dx, dscale, dbias}) all.push_back(floats(tensor.to(DType::float32)));
    return all;
  }
};

TEST(Ops, GradientByHandInEveryType) {
  const std::vector<std::vector<float>> want = {
      {-1.2247f, 0, 1.2247f}, {0.2041f, -0.4082f, 0.2041f}, {-1.2247f, 0, 0}, {1, 0, 0}};
  for (const auto& [dtype, error] :
       {std::pair(DType::float32, 1e-4f), {DType::float16, 0x1p-10f}, {DType::bfloat16, 0x1p-7f}}) {
    for (const DType scale_type : {DType::float32, dtype}) {
      const Training pass(false, vector_of({0, 1, 2}).to(dtype), vector_of({1, 1, 1}).to(scale_type),
                          vector_of({1, 0, 0}).to(dtype));
      for (size_t i = 0; i < want.size(); ++i) EXPECT_THAT(pass.results()[i], Pointwise(FloatNear(error), want[i]));
      EXPECT_EQ(floats(pass.mean)[0], 1);
      EXPECT_NEAR(floats(pass.inverse)[0], 1.2247, 1e-4);
    }
  }
}

TEST(Ops, GradientsAgreeWithFiniteDifferencesOverSeveralAxes) {
  constexpr float kStep = 0x1p-6f;
  for (const bool rms : {false, true}) {
    const Tensor x = Tensor::from(waves(30), {2, 3, 5});
    const Tensor scale = vector_of({1, -2, 3, 1, 0, 2, 1, 1, -1, 2, 1, 3, 2, -1, 1}).reshaped({3, 5});
    std::vector<float> dy(30);
    for (size_t i = 0; i < dy.size(); ++i) dy[i] = static_cast<float>(i * i % 7) / 7;
    const auto train = [&] { return Training(rms, x, scale, Tensor::from(dy, x.shape()), -2); };
    const auto slope = [&](float& value) {
      const auto loss_at = [&](float moved) {
        const float original = std::exchange(value, moved);
        const std::vector<float> y = floats(train().y);
        value = original;
        return std::inner_product(y.begin(), y.end(), dy.begin(), 0.0);
      };
      return (loss_at(value + kStep) - loss_at(value - kStep)) / (2 * kStep);
    };
    // A central difference is wrong by the order of the step's square.
    const Training pass = train();
    for (int i = 0; i < x.size(); ++i)
      EXPECT_NEAR(floats(pass.dx)[i], slope(x.mutable_values<float>()[i]), 4 * kStep * kStep);
    for (int i = 0; i < scale.size(); ++i)
      EXPECT_NEAR(floats(pass.dscale)[i], slope(scale.mutable_values<float>()[i]), 4 * kStep * kStep);
  }
}

TEST(Ops, GradientsHaveTheSameBitsForAnyThreadCount) {
  // The blocks of the second take several rounds, and how many depends on the threads.
  for (const Shape& shape : {Shape{5003, 19}, Shape{230, 33'000}}) {
    const Tensor x = room_for(shape);
    std::span<float> values = x.mutable_values<float>();
    const std::vector<float> pattern = waves(10'007);
    for (size_t i = 0; i < values.size(); i += pattern.size())
      std::copy_n(pattern.begin(), std::min(pattern.size(), values.size() - i), values.begin() + i);
    const Tensor scale = vector_of(waves(shape[1]));
    const Training first(false, x, scale, x, -1, 1);
    double column_sum = 0;
    for (int64_t row = 0; row < shape[0]; ++row) column_sum += values[row * shape[1]];
    EXPECT_NEAR(floats(first.dbias)[0], column_sum, 1e-4);
    for (const int threads : {3, 5}) {
      const Training pass(false, x, scale, x, -1, threads);
      for (const auto output : {&Training::y, &Training::dx, &Training::dscale, &Training::dbias})
        EXPECT_EQ(std::memcmp((pass.*output).data(), (first.*output).data(), (first.*output).byte_size()), 0);
    }
  }
}

TEST(Ops, OptionalTensorsMayBeLeftOutAndInputsMayBeEmpty) {
  const Tensor x = vector_of({-3, 3});
  const Tensor y = room_for({2});
  ops::rms_norm({.x = x, .bias = vector_of({10, 20}), .y = y, .epsilon = 7});
  EXPECT_EQ(floats(y), (std::vector<float>{9.25f, 20.75f}));
  const Tensor dbias = vector_of({7, 7});
  ops::rms_norm_backward({.dy = x, .x = x, .inverse_deviation = vector_of({0.25f}), .dx = y, .dbias = dbias});
  EXPECT_EQ(floats(y), (std::vector<float>{-0.328125f, 0.328125f}));
  EXPECT_EQ(floats(dbias), floats(x));

  const Training no_rows(false, room_for({0, 2}), x, room_for({0, 2}));
  EXPECT_EQ(floats(no_rows.dscale), std::vector<float>(2));
  EXPECT_EQ(floats(no_rows.dbias), std::vector<float>(2));
  EXPECT_NO_THROW(ops::layer_norm({.x = room_for({3, 0}), .y = room_for({3, 0})}));
}

TEST(Ops, WrongTensorsGetAMessage) {
  const Tensor x = rows(2);
  const Tensor y = blank(2);
  const Tensor spare = blank(3);
  const Tensor two = room_for({2});
  const auto inside_spare = [&](int64_t bytes) {
    return Tensor::borrow(DType::float32, x.shape(), static_cast<void*>(spare.mutable_data() + bytes));
  };
  const struct {
    ops::NormForward norm;
    const char* message;
  } cases[] = {
      {{.x = x.to(DType::int32), .y = y}, "x is int32"},
      {{.x = room_for({}), .y = room_for({})}, "no axis -1"},
      {{.x = x, .y = y, .axis = 2}, "no axis 2"},
      {{.x = x, .y = y, .epsilon = -1}, "epsilon is -1"},
      {{.x = x}, "y is float32 [0], but x is float32 [2, 256]"},
      {{.x = x, .y = y.to(DType::float16)}, "y is float16"},
      {{.x = x, .scale = two, .y = y}, "scale is float32 [2]. Give it the 256 elements"},
      {{.x = x, .bias = blank(1).to(DType::float16), .y = y}, "bias is float16"},
      {{.x = x, .y = y, .mean = room_for({3})}, "each of x's 2 rows"},
      {{.x = x, .y = y, .inverse_deviation = two.to(DType::float16)}, "inverse_deviation is float16"},
      {{.x = x, .y = y, .mean = two, .inverse_deviation = two}, "overlaps"},
      {{.x = inside_spare(0), .y = inside_spare(4)}, "y overlaps x"},
      {{.x = inside_spare(1), .y = y}, "x is not aligned"},
      {{.x = x, .y = Tensor::borrow(DType::float32, y.shape(), y.data())}, "y: this tensor borrows read-only"},
  };
  for (const auto& c : cases) EXPECT_THAT([&] { ops::layer_norm(c.norm); }, fails_with("layer_norm: ", c.message));
  EXPECT_THAT([&] { ops::layer_norm({.x = x, .y = y}, {.isa = "mmx"}); }, fails_with("mmx"));
  EXPECT_THAT([&] { ops::rms_norm({.x = x, .y = y, .mean = two}); }, fails_with("rms_norm: ", "no mean"));
  EXPECT_THAT([&] { ops::layer_norm_backward({.dy = x, .x = x, .inverse_deviation = two, .dx = y}); },
              fails_with("the mean is missing"));
  EXPECT_THAT([&] { ops::rms_norm_backward({.dy = spare, .x = x, .inverse_deviation = two, .dx = y}); },
              fails_with("dy is float32 [3, 256]"));
  EXPECT_THAT([&] { ops::rms_norm_backward({.dy = x, .x = x, .dx = y}); }, fails_with("inverse_deviation is"));
}

}  // namespace
}  // namespace nybble::test
