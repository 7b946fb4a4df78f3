// Operations that sum or search along an axis.
#include <algorithm>
#include <cmath>
#include <limits>

#include "reference/operations.h"

namespace nybble::reference {
namespace {

using Kind = Reduce::Kind;

// NaN counts as the extreme, as in NumPy.
template <class Number>
int64_t find_extreme(Kind kind, const std::vector<Number>& values) {
  const bool wants_max = kind == Kind::max || kind == Kind::first_argmax || kind == Kind::last_argmax;
  const bool wants_last = kind == Kind::last_argmax || kind == Kind::last_argmin;
  const auto beats = [&](Number a, Number b) {
    return !std::isnan(b) && (std::isnan(a) || (wants_max ? a > b : a < b));
  };
  int64_t best = 0;
  for (int64_t i = 1; i < std::ssize(values); ++i) {
    if (wants_last ? !beats(values[best], values[i]) : beats(values[i], values[best])) best = i;
  }
  return best;
}

// Total is the type to add in: unsigned for integers, so that overflow wraps.
template <class Number, class Total>
void reduce(const Reduce& op, const Call& call, DType number_type) {
  const Input& x = call.inputs[0];
  const Output& y = call.outputs[0];
  const int64_t length = x.span_size(op.first_axis, op.first_axis + op.axis_count);
  const int64_t inner = x.span_size(op.first_axis + op.axis_count, x.shape.size());
  std::vector<Number> values(length);
  for (int64_t index = 0; index < y.size; ++index) {
    for (int64_t i = 0; i < length; ++i) {
      const int64_t source = (index / inner * length + i) * inner + index % inner;
      convert_elements(x.dtype, x.data + source * x.element_bytes(), number_type, &values[i], 1);
    }
    const auto store = [&](Number value) {
      convert_elements(number_type, &value, y.dtype, y.data + index * y.element_bytes(), 1);
    };
    Total sum = 0;
    Total product = 1;
    for (const Number value : values) {
      sum += static_cast<Total>(value);
      product *= static_cast<Total>(value);
    }
    if (op.gives_index()) {
      y.set_integer(index, find_extreme(op.kind, values));
    } else if (op.kind == Kind::sum) {
      store(static_cast<Number>(sum));
    } else if (op.kind == Kind::product) {
      store(static_cast<Number>(product));
    } else if (length == 0 && op.kind == Kind::mean) {
      y.set_real(index, std::numeric_limits<double>::quiet_NaN());
    } else if (length == 0) {
      const double lowest = y.dtype == DType::boolean ? 0 : -kInfinity;
      y.set_real(index, op.kind == Kind::max ? lowest : kInfinity);
    } else {
      store(op.kind == Kind::mean ? static_cast<Number>(sum) / static_cast<Number>(length)
                                  : values[find_extreme(op.kind, values)]);
    }
  }
}

}  // namespace

void run(const Reduce& op, const Call& call) {
  if (is_float(call.inputs[0].dtype)) {
    reduce<double, double>(op, call, DType::float64);
  } else if (call.inputs[0].dtype == DType::uint64) {
    reduce<uint64_t, uint64_t>(op, call, DType::uint64);
  } else {
    reduce<int64_t, uint64_t>(op, call, DType::int64);
  }
}

void run(const MatMul& /*op*/, const Call& call) {
  const Input& a = call.inputs[0];
  const Input& b = call.inputs[1];
  const Output& y = call.outputs[0];
  const size_t rank = y.shape.size();
  const Shape a_strides = broadcast_strides(a.shape, rank);
  const Shape b_strides = broadcast_strides(b.shape, rank);
  for_each_position(y.shape, [&](int64_t index, const Shape& position) {
    Shape in_a = position;
    Shape in_b = position;
    double real_sum = 0;
    uint64_t integer_sum = 0;
    for (int64_t k = 0; k < a.shape.back(); ++k) {
      in_a[rank - 1] = k;
      in_b[rank - 2] = k;
      const int64_t left = offset_of(in_a, a_strides);
      const int64_t right = offset_of(in_b, b_strides);
      if (is_float(y.dtype)) {
        real_sum += a.real(left) * b.real(right);
      } else {
        integer_sum += static_cast<uint64_t>(a.integer(left)) * static_cast<uint64_t>(b.integer(right));
      }
    }
    if (is_float(y.dtype)) {
      y.set_real(index, real_sum);
    } else {
      y.set_integer(index, static_cast<int64_t>(integer_sum));
    }
  });
}

void run(const Norm& op, const Call& call) {
  const Input& x = call.inputs[Norm::kX];
  const Input* scale = call.optional(Norm::kScale);
  const Input* bias = call.optional(Norm::kBias);
  const int64_t length = x.shape.back();
  for (int64_t row = 0; row < x.span_size(0, x.shape.size() - 1); ++row) {
    const int64_t first = row * length;
    double mean = 0;
    for (int64_t i = 0; i < length && !op.rms; ++i) mean += x.real(first + i);
    mean /= static_cast<double>(length);
    double variance = 0;
    for (int64_t i = 0; i < length; ++i) variance += std::pow(x.real(first + i) - mean, 2);
    const double inverse_deviation = 1 / std::sqrt(variance / static_cast<double>(length) + op.epsilon);

    for (int64_t i = 0; i < length; ++i) {
      double value = (x.real(first + i) - mean) * inverse_deviation;
      if (scale != nullptr) value *= scale->real(i);
      if (bias != nullptr) value += bias->real(i);
      call.outputs[Norm::kY].set_real(first + i, value);
    }
    if (const Output& out = call.outputs[Norm::kMean]; out.present) out.set_real(row, mean);
    if (const Output& out = call.outputs[Norm::kInverseDeviation]; out.present) out.set_real(row, inverse_deviation);
  }
}

// With u = (x - mean) * r and g = dy * scale:  dx = r * (g - mean(g) - u * mean(g * u)), dscale = sum(dy * u) and
// dbias = sum(dy). An RMS norm's dx lacks mean(g).
void run(const NormGradient& /*op*/, const Call& call) {
  const Input& dy = call.inputs[NormGradient::kDy];
  const Input& x = call.inputs[NormGradient::kX];
  const Input* scale = call.optional(NormGradient::kScale);
  const Input* means = call.optional(NormGradient::kMean);
  const int64_t length = x.shape.back();
  std::vector<double> dscale(length);
  std::vector<double> dbias(length);
  for (int64_t first = 0; first < x.size; first += length) {
    const double mean = means != nullptr ? means->real(first / length) : 0;
    const double r = call.inputs[NormGradient::kInverseDeviation].real(first / length);
    const auto u = [&](int64_t i) { return (x.real(first + i) - mean) * r; };
    const auto g = [&](int64_t i) { return dy.real(first + i) * (scale != nullptr ? scale->real(i) : 1); };
    double mean_g = 0;
    double mean_gu = 0;
    for (int64_t i = 0; i < length; ++i) {
      if (means != nullptr) mean_g += g(i) / static_cast<double>(length);
      mean_gu += g(i) * u(i) / static_cast<double>(length);
      dscale[i] += dy.real(first + i) * u(i);
      dbias[i] += dy.real(first + i);
    }
    for (int64_t i = 0; i < length; ++i)
      call.outputs[NormGradient::kDx].set_real(first + i, r * (g(i) - mean_g - u(i) * mean_gu));
  }
  for (int64_t i = 0; i < length; ++i) {
    if (const Output& out = call.outputs[NormGradient::kDscale]; out.present) out.set_real(i, dscale[i]);
    if (const Output& out = call.outputs[NormGradient::kDbias]; out.present) out.set_real(i, dbias[i]);
  }
}

void run(const Softmax& op, const Call& call) {
  const Input& x = call.inputs[0];
  const int64_t length = x.shape.back();
  for (int64_t first = 0; first < x.size; first += length) {
    double largest = x.real(first);
    for (int64_t i = first; i < first + length; ++i) largest = std::max(largest, x.real(i));
    double sum = 0;
    for (int64_t i = first; i < first + length; ++i) sum += std::exp(x.real(i) - largest);
    for (int64_t i = first; i < first + length; ++i) {
      const double shifted = x.real(i) - largest;
      call.outputs[0].set_real(i, op.log ? shifted - std::log(sum) : std::exp(shifted) / sum);
    }
  }
}

}  // namespace nybble::reference
