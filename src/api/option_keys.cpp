#include "api/option_keys.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/byte_count.h"
#include "base/error.h"
#include "base/from_chars.h"

namespace nybble {
namespace {

// One key with its value. Each function stores the value and gives true if the key is the one that it names.
class Setting {
 public:
  Setting(std::string_view key, std::string_view value) : key_(key), value_(value) {}

  template <class Number>
  bool number(std::string_view key, Number& target) const {
    if (key != key_) return false;
    const char* const end = value_.data() + value_.size();
    Number parsed = 0;
    const auto [stop, error] = number_from_chars(value_.data(), end, parsed);
    if (error != std::errc() || stop != end) refuse(std::is_integral_v<Number> ? "a whole number" : "a number");
    target = parsed;
    return true;
  }

  template <class Number>
  bool number(std::string_view key, std::optional<Number>& target) const {
    Number parsed = 0;
    if (!number(key, parsed)) return false;
    target = parsed;
    return true;
  }

  bool number_or_word(std::string_view key, int& target, std::string_view word, int meaning) const {
    if (key != key_ || value_ != word) return number(key, target);
    target = meaning;
    return true;
  }

  bool bytes(std::string_view key, int64_t& target) const {
    if (key != key_) return false;
    const std::optional<int64_t> parsed = parse_bytes(value_);
    if (!parsed || (*parsed == 0 && key == "size")) refuse("a size such as 500000, 64M or 1.5Gi");
    target = *parsed;
    return true;
  }

  bool text(std::string_view key, std::string& target) const {
    if (key == key_) target = value_;
    return key == key_;
  }

  bool repeated(std::string_view key, std::vector<std::string>& target) const {
    if (key == key_) target.emplace_back(value_);
    return key == key_;
  }

  // The names are in the order of the enumeration.
  template <class Enumeration, class Target>
  bool choice(std::string_view key, Target& target, std::initializer_list<std::string_view> names) const {
    if (key != key_) return false;
    const auto* const found = std::ranges::find(names, value_);
    if (found == names.end()) refuse(fmt::format("one of {}", fmt::join(names, ", ")));
    target = static_cast<Enumeration>(found - names.begin());
    return true;
  }

  template <class Target>
  bool flag(std::string_view key, Target& target) const {
    if (key != key_ || (value_ != "0" && value_ != "1")) return choice<bool>(key, target, {"false", "true"});
    target = value_ == "1";
    return true;
  }

 private:
  [[noreturn]] void refuse(std::string_view expected) const {
    fail("the option '{}' cannot be '{}'. Give {}.", key_, value_, expected);
  }

  std::string_view key_;
  std::string_view value_;
};

}  // namespace

bool set_option(Options& options, std::string_view key, std::string_view value) {
  // A new option does not compile until it is named here.
  [[maybe_unused]] auto& [bits, group, symmetric, uniform, requantize, precision, backend, no_fallback, isa, threads,
                          context, chunk, memory, memory_limit, tune, tune_budget, on_tuning, cache, cache_dir, device,
                          on_notice, keep] = options;
  const Setting set(key, value);
  return set.number("bits", bits) || set.number_or_word("group", group, "channel", Options::kPerChannel) ||
         set.flag("symmetric", symmetric) || set.flag("uniform", uniform) || set.flag("requantize", requantize) ||
         set.choice<Precision>("precision", precision, {"normal", "high", "low"}) || set.text("backend", backend) ||
         set.flag("no_fallback", no_fallback) || set.text("isa", isa) ||
         set.number_or_word("threads", threads, "auto", 0) || set.number("context", context) ||
         set.number("chunk", chunk) || set.choice<MemoryMode>("memory", memory, {"normal", "low", "high"}) ||
         set.bytes("memory_limit", memory_limit) ||
         set.choice<TuneMode>("tune", tune, {"cached", "off", "quick", "full"}) ||
         set.number("tune_budget", tune_budget) ||
         set.choice<CacheMode>("cache", cache, {"auto", "read-only", "off"}) || set.text("cache_dir", cache_dir) ||
         set.number("device", device) || set.repeated("keep", keep);
}

bool set_option(GenerateOptions& options, std::string_view key, std::string_view value) {
  const Setting set(key, value);
  return set.number("max_tokens", options.max_tokens) || set.number("temperature", options.temperature) ||
         set.number("top_k", options.top_k) || set.number("top_p", options.top_p) ||
         set.number("min_p", options.min_p) || set.number("repetition_penalty", options.repetition_penalty) ||
         set.number("seed", options.seed) || set.flag("ignore_eos", options.ignore_eos) ||
         set.repeated("stop", options.stop);
}

bool set_option(TemplateOptions& options, std::string_view key, std::string_view value) {
  const Setting set(key, value);
  return set.text("tools", options.tools) || set.text("template_vars", options.variables);
}

bool set_option(EmbedOptions& options, std::string_view key, std::string_view value) {
  const Setting set(key, value);
  return set.flag("normalize", options.normalize) ||
         set.choice<Pooling>("pooling", options.pooling,
                             {"cls", "max", "mean", "mean-sqrt-len", "weighted-mean", "last-token"});
}

bool set_option(Calibration& calibration, std::string_view key, std::string_view value) {
  const Setting set(key, value);
  return set.bytes("size", calibration.size) || set.text("calibrate", calibration.data);
}

QuantizeResult quantize_or_calibrate(const std::string& model, const std::string& output, const Options& options,
                                     const Calibration& calibration, const QuantizeProgress& progress) {
  if (calibration.size == 0 && calibration.data.empty()) return quantize(model, output, options, progress);
  return calibrate(model, output, calibration, options, progress);
}

ops::KernelOptions kernel_options(const Options& options) { return {options.threads, options.isa}; }

ops::MatrixOptions matrix_options(const Options& options) {
  ops::MatrixOptions matrix = {.symmetric = options.symmetric, .precision = options.precision};
  if (options.bits != 0) matrix.bits = options.bits;
  if (options.group != 0) matrix.group = options.group;
  return matrix;
}

}  // namespace nybble
