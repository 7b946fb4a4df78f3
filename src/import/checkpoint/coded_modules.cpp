#include "import/checkpoint/coded_modules.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/elements.h"
#include "base/error.h"
#include "base/shape.h"
#include "formats/text.h"
#include "import/checkpoint/streamed_modules.h"
#include "quant/bit_stream.h"
#include "quant/input_transform.h"

namespace nybble::families {
namespace {

constexpr int64_t kWordBits = 32;

enum class Scheme : uint8_t { none, gptq, gptq_v2, awq, mlx, streamed };

constexpr auto kHarmlessQuantizationKeys = std::to_array<const char*>(
    {// The tensors say the same.
     "bits", "w_bit", "*group_size", "sym", "desc_act", "zero_point", "static_groups", "lm_head", "dynamic",
     "*modules*", "*block*", "extra_config", "pack_dtype", "scale_dtype", "data_type", "packing_format",
     "config_groups", "format", "fmt", "scale_fmt", "quant_algo", "ignore*", "weight_per_tensor",
     // How activations and KV caches are rounded, which nybble does in its own way
     "activation_scheme", "activation_scale_ub", "act_per_tensor", "kv_cache_*",
     // How the codes were chosen
     "damp_*", "true_sequential", "act_group_aware", "hyb_act", "mse", "v2*", "gptaq*", "dataset", "tokenizer",
     "pad_token_id", "*batch_size", "train_bs", "*seqlen", "nsamples", "n_samples", "iters", "*lr", "amp", "seed",
     "enable_*", "gradient_*", "use_quant_input", "low_*_mem_usage", "offload_*", "pack_impl", "duo_scaling",
     // Provenance
     "meta", "provider", "*version", "method", "model_name_or_path", "model_file_base_name", "producer",
     "quantization_status", "global_compression_ratio",
     // Which kernels transformers runs
     "backend", "*exllama*", "use_cuda_fp16", "max_input_length", "do_fuse", "fuse_max_seq_len", "dequantize"});

std::optional<Json> quantization_settings(const Json& config) {
  const std::optional<Json> of_mlx = config.find("quantization");
  return of_mlx && of_mlx->is_object() ? of_mlx : config.find("quantization_config");
}

std::string lowered_setting(const Json& settings, std::string_view key, std::string fallback) {
  std::string text = settings.get_or(key, std::move(fallback));
  std::ranges::transform(text, text.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return text;
}

Scheme scheme_of(const Json& config) {
  const std::optional<Json> settings = quantization_settings(config);
  if (!settings) return Scheme::none;
  const bool is_bitsandbytes = settings->has("load_in_4bit") || settings->has("load_in_8bit");
  const bool is_like_mlx = settings->has("bits") && settings->has("group_size");
  std::string name = lowered_setting(*settings, "quant_method",
                                     is_bitsandbytes ? "bitsandbytes"
                                     : is_like_mlx   ? "mlx"
                                                     : "an unnamed method");
  if (matches_any(name, std::array{"fp8", "fbgemm_fp8", "mxfp4", "modelopt", "compressed-tensors"}))
    return Scheme::streamed;
  if (name == "gptq" || name == "awq" || name == "mlx") {
    const std::string format =
        lowered_setting(*settings, "checkpoint_format", lowered_setting(*settings, "format", ""));
    const std::string variant = name == "gptq"  ? format
                                : name == "awq" ? lowered_setting(*settings, "version", format)
                                                : lowered_setting(*settings, "mode", "");
    if (name == "gptq" && (variant.empty() || variant == "gptq")) return Scheme::gptq;
    if (name == "gptq" && variant == "gptq_v2") return Scheme::gptq_v2;
    if (name == "awq" && (variant.empty() || variant == "gemm")) return Scheme::awq;
    if (name == "mlx" && matches_any(variant, std::array{"", "affine", "mxfp4", "nvfp4", "mxfp8"})) return Scheme::mlx;
    name += fmt::format(" ({})", variant);
  }
  fail(
      "{}: its quantization_config is of {}, which is not supported; nybble reads GPTQ, AWQ (gemm), MLX, FP8, "
      "MXFP4, ModelOpt and compressed-tensors. Use the unquantised model with --bits.",
      config.file_name(), printable(name));
}

// Each row of the words is a stream of `columns` codes.
Tensor codes_along_rows(const Tensor& words, int bits, int64_t columns) {
  Tensor codes = Tensor::zeros(DType::uint8, {words.shape()[0], columns});
  read_bit_stream(words.data(), 0, bits, codes.mutable_values<uint8_t>());
  return codes;
}

// AWQ's word has the even ones of its eight codes first.
Tensor awq_codes(const Tensor& words) {
  Tensor codes = codes_along_rows(words, 4, words.shape()[1] * 8);
  const std::span<uint8_t> all = codes.mutable_values<uint8_t>();
  for (size_t at = 0; at < all.size(); at += 8) {
    std::array<uint8_t, 8> stored{};
    std::ranges::copy(all.subspan(at, 8), stored.begin());
    for (size_t i = 0; i < stored.size(); ++i) all[at + i] = stored[i / 2 + i % 2 * 4];
  }
  return codes;
}

Tensor transposed(const Tensor& matrix) {
  Arrangement arrangement;
  arrangement.transpose(matrix.shape(), {1, 0});
  return arrangement.apply(matrix).reshaped({matrix.shape()[1], matrix.shape()[0]});
}

void reorder_columns(Tensor& codes, const Shape& order) {
  std::vector<uint8_t> stored(order.size());
  for (int64_t at = 0; !order.empty() && at < codes.size(); at += std::ssize(order)) {
    const std::span<uint8_t> row = codes.mutable_values<uint8_t>().subspan(at, order.size());
    std::ranges::copy(row, stored.begin());
    for (size_t k = 0; k < order.size(); ++k) row[k] = stored[order[k]];
  }
}

class ModuleReader {
 public:
  ModuleReader(TensorCatalog& tensors, const Json& settings, std::string name)
      : tensors_(tensors), settings_(settings), name_(std::move(name)) {}

  // The codes are [inputs * bits / 32, outputs] for GPTQ and [inputs, outputs / 8] for AWQ. The scales are
  // [groups, outputs], and the zeros are packed along their rows. A module may have its own width and groups.
  CodedModule read_gptq_or_awq(Scheme scheme) {
    const auto words = part(".qweight", false);
    const auto zeros = part(".qzeros", false);
    const auto scales = part(".scales", true);
    const int64_t groups = scales->shape[0];
    const int64_t outputs = scales->shape[1];
    const int bits = width(zeros->shape[1] * kWordBits, outputs);
    const bool is_awq = scheme == Scheme::awq;
    const int64_t inputs = is_awq ? words->shape[0] : words->shape[0] * kWordBits / bits;
    require(zeros->shape[0] == groups &&
            words->shape == (is_awq ? Shape{inputs, outputs / 8} : Shape{inputs * bits / kWordBits, outputs}) &&
            (!is_awq || bits == 4));
    const int64_t listed = settings_.get_or<int64_t>("group_size", -1);
    const int64_t group =
        listed > 0 && listed <= inputs && divide_up(inputs, listed) == groups ? listed : inputs / groups;
    require(group > 0 && divide_up(inputs, group) == groups);
    if (const auto index = tensors_.find(name_ + ".g_idx")) {
      module_.tensor_names.push_back(name_ + ".g_idx");
      module_.input_order = in_context(fmt::format("the module '{}'", name_),
                                       [&] { return order_by_group(index->read(), inputs, group); });
    }

    CodedTensor coded = {{outputs, inputs}, {1, group}, bits, scales->dtype};
    coded.codes = [words, is_awq, bits, inputs, order = module_.input_order] {
      Tensor codes = is_awq ? transposed(awq_codes(words->elements()))
                            : codes_along_rows(transposed(words->elements()), bits, inputs);
      reorder_columns(codes, order);
      return codes;
    };
    coded.scales = [scales] { return transposed(scales->elements()); };
    coded.zeros = [zeros, scheme, bits, outputs] {
      Tensor codes =
          scheme == Scheme::awq ? awq_codes(zeros->elements()) : codes_along_rows(zeros->elements(), bits, outputs);
      // The first version of GPTQ's format stores one less.
      for (uint8_t& zero : codes.mutable_values<uint8_t>())
        zero = (zero + (scheme == Scheme::gptq ? 1 : 0)) & ((1 << bits) - 1);
      return transposed(codes);
    };
    return finish(std::move(coded));
  }

 private:
  void require(bool holds) const {
    if (!holds) refuse_packing(name_);
  }

  int width(int64_t all_bits, int64_t codes) const {
    require(all_bits % codes == 0 && std::ranges::count(kCodeWidths, all_bits / codes) == 1);
    return static_cast<int>(all_bits / codes);
  }

  std::shared_ptr<SourceTensor> part(const char* suffix, bool holds_floats) {
    std::shared_ptr<SourceTensor> tensor = tensors_.find(name_ + suffix);
    if (!tensor)
      fail("it has no tensor '{}{}', which its quantization_config calls for. Use the unquantised model with --bits.",
           name_, suffix);
    const bool has_type = holds_floats ? is_half_width_float(tensor->dtype) || tensor->dtype == DType::float32
                                       : tensor->dtype == DType::int32 || tensor->dtype == DType::uint32;
    require(has_type && tensor->shape.size() == 2 && element_count(tensor->shape) > 0);
    module_.tensor_names.push_back(name_ + suffix);
    return inputs_.emplace_back(std::move(tensor));
  }

  CodedModule finish(CodedTensor coded) {
    module_.tensor_names.push_back("|Dequantized|" + name_);
    module_.matrix = tensors_.add_coded(module_.tensor_names.back(), std::move(coded), inputs_);
    return module_;
  }

  TensorCatalog& tensors_;
  const Json& settings_;
  std::string name_;
  CodedModule module_;
  std::vector<std::shared_ptr<SourceTensor>> inputs_;
};

// Older releases of AutoGPTQ give every layer a bias.
void absorb_zero_bias(CodedModule& module, TensorCatalog& tensors, const std::string& name) {
  const std::shared_ptr<SourceTensor> bias = tensors.find(name);
  if (bias && bias->data && std::ranges::all_of(to_vector<float>(bias->read()), [](float value) { return value == 0; }))
    module.tensor_names.push_back(name);
}

}  // namespace

bool check_quantization(const Json& config) { return scheme_of(config) != Scheme::none; }

void refuse_unread_quantization(const Json& config) {
  const std::optional<Json> settings = quantization_settings(config);
  if (!settings) return;
  const auto is_harmless = [&](std::string_view key) {
    if (matches_any(key, kHarmlessQuantizationKeys)) return true;
    const Json value = settings->at(key);
    // MLX lists modules by their paths.
    return value.is_off() || contains(key, ".") || (key == "act_bits" && value.as<int64_t>() >= 16);
  };
  refuse_settings(settings->unread(is_harmless), "config.json key", "Use the unquantised model with --bits.");
}

CodedModules find_coded_modules(const Json& config, TensorCatalog& tensors) {
  const Scheme scheme = scheme_of(config);
  if (scheme == Scheme::mlx) return find_mlx_modules(quantization_settings(config).value(), tensors);
  if (scheme == Scheme::streamed) return find_scaled_modules(quantization_settings(config).value(), tensors);
  constexpr std::string_view kMark = ".qweight";
  std::vector<std::string> names;
  for (const auto& [name, tensor] : tensors.entries()) {
    if (name.ends_with(kMark)) names.push_back(name.substr(0, name.size() - kMark.size()));
  }
  CodedModules modules;
  if (names.empty()) return modules;
  if (scheme == Scheme::none) {
    fail(
        "its weights are quantised, but config.json has no quantization_config. Copy quantize_config.json into it "
        "under that key, with a quant_method of gptq or awq.");
  }
  const Json settings = quantization_settings(config).value();
  for (const std::string& name : names) {
    ModuleReader reader(tensors, settings, name);
    CodedModule& module = modules[name + ".weight"] = reader.read_gptq_or_awq(scheme);
    absorb_zero_bias(module, tensors, name + ".bias");
  }
  return modules;
}

}  // namespace nybble::families
