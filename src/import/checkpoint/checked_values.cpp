#include "import/checkpoint/checked_values.h"

#include <algorithm>
#include <array>
#include <functional>
#include <limits>

#include "base/error.h"
#include "ir/ops.h"

namespace nybble::families {
namespace {

constexpr auto kActivations = std::to_array<std::pair<std::string_view, Elementwise>>({
    {"gelu", {Function::gelu}},
    {"gelu_python", {Function::gelu}},
    {"gelu_accurate", {Function::gelu_tanh}},
    {"gelu_fast", {Function::gelu_tanh}},
    {"gelu_new", {Function::gelu_tanh}},
    {"gelu_python_tanh", {Function::gelu_tanh}},
    {"gelu_pytorch_tanh", {Function::gelu_tanh}},
    {"hardswish", {Function::hard_swish}},
    {"leaky_relu", {Function::leaky_relu, 0.01f}},
    {"linear", kNoActivation},
    {"relu", kRelu},
    {"relu6", {Function::clamp, 0, 6}},
    {"sigmoid", {Function::sigmoid}},
    {"silu", {Function::silu}},
    {"swish", {Function::silu}},
    {"tanh", {Function::tanh}},
});

bool is_positive_float(double value) {
  return value >= std::numeric_limits<float>::min() && value <= std::numeric_limits<float>::max();
}

}  // namespace

int64_t size_in(const Json& config, std::string_view key, int64_t fallback, int64_t most) {
  const auto size = config.get_or(key, fallback);
  if (size < 1 || size > most) config.at(key).refuse(fmt::format("from 1 to {}", most));
  return size;
}

double positive_in(const Json& config, std::string_view key, double fallback) {
  const auto value = config.get_or(key, fallback);
  if (!is_positive_float(value)) config.at(key).refuse("a positive number");
  return value;
}

double amount_in(const Json& config, std::string_view key, double fallback) {
  if (!config.has(key)) return fallback;
  return config.get_or(key, 0.0) == 0 ? 0 : positive_in(config, key, 0);
}

void refuse_flag(const Json& config, std::string_view key, std::string_view remedy) {
  if (config.get_or(key, false)) fail("config.json sets {}, which is not supported. {}", key, remedy);
}

void pass_over(const Json& config, std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) (void)config.find(key);
}

Elementwise activation_named(std::string_view name, std::string_view remedy) {
  for (const auto& [known, activation] : kActivations) {
    if (known == name) return activation;
  }
  fail("the activation '{}' is not supported. {}", printable(name), remedy);
}

int64_t head_size_of(int64_t width, int64_t heads) {
  if (width % heads != 0)
    fail("its width of {} does not divide into {} heads. Correct the numbers, or download the model again.", width,
         heads);
  if (width / heads > kLargestHead)
    fail("its heads of {} elements are too large. Correct the numbers, or download the model again.", width / heads);
  return width / heads;
}

Metadata::Metadata(Gguf gguf) : gguf_(std::move(gguf)), architecture_(gguf_.get<std::string>("general.architecture")) {}

int64_t Metadata::size(std::string_view name, std::optional<int64_t> fallback, int64_t most) const {
  int64_t size = 0;
  if (is_array(name)) {
    auto sizes = gguf_.get<std::vector<int64_t>>(key(name));
    std::erase(sizes, 0);  // Of the layers of another kind.
    if (sizes.empty() && fallback) return *fallback;
    if (sizes.empty() || std::ranges::adjacent_find(sizes, std::not_equal_to()) != sizes.end())
      fail("its '{}' is not the same for every layer, which is not supported. Choose another model.", key(name));
    size = sizes.front();
  } else {
    size = fallback && !has(name) ? *fallback : gguf_.get<int64_t>(key(name));
  }
  if (size < 1 || size > most) refuse(name, fmt::format("from 1 to {}, not {}", most, size));
  return size;
}

double Metadata::positive(std::string_view name, std::optional<double> fallback) const {
  const double value = fallback && !has(name) ? *fallback : gguf_.get<double>(key(name));
  if (!is_positive_float(value)) refuse(name, fmt::format("a positive number, not {}", value));
  return value;
}

double Metadata::amount(std::string_view name, double fallback) const {
  return get_or(name, fallback) == 0 ? 0 : positive(name, fallback);
}

void Metadata::refuse(std::string_view name, std::string_view expected) const {
  fail("{}: '{}' must be {}. Convert or download the model again.", gguf_.name(), key(name), expected);
}

}  // namespace nybble::families
