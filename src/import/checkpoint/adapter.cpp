#include "import/checkpoint/adapter.h"

#include <array>
#include <cmath>
#include <cstring>
#include <map>

#include "base/elements.h"
#include "base/error.h"
#include "formats/safetensors.h"
#include "formats/text.h"
#include "import/checkpoint/checked_values.h"
#include "import/checkpoint/checkpoint.h"

namespace nybble::families {
namespace {

constexpr std::string_view kMergeRemedy =
    "Merge the adapter into the model with PEFT's merge_and_unload(), and use the result.";

struct LowRank {
  std::optional<Tensor> down;
  std::optional<Tensor> up;
};

// By module.
using LowRanks = std::map<std::string, LowRank>;

void add_half(LowRanks& pairs, std::string_view name, const Tensor& tensor, std::string_view down,
              std::string_view up) {
  if (!name.ends_with(down) && !name.ends_with(up))
    fail("its tensor '{}' is not half of a linear layer's LoRA, which is all that is supported. {}", printable(name),
         kMergeRemedy);
  LowRank& pair = pairs[std::string(name.substr(0, name.size() - down.size()))];
  (name.ends_with(down) ? pair.down : pair.up) = tensor;
}

bool has_module(const TensorCatalog& tensors, const std::string& module) {
  const auto next = tensors.entries().lower_bound(module + ".");
  return next != tensors.entries().end() && next->first.starts_with(module + ".");
}

// The class that was adapted may have kept its modules under another prefix than the checkpoint does.
std::string module_in(const TensorCatalog& tensors, const std::string& module) {
  constexpr auto kPrefixes =
      std::to_array<std::string_view>({"", "model.", "model.language_model.", "language_model.model.",
                                       "language_model.", "transformer.", "bert.", "roberta."});
  for (const std::string_view from : kPrefixes) {
    if (!module.starts_with(from)) continue;
    for (const std::string_view to : kPrefixes) {
      if (const std::string name = std::string(to) + module.substr(from.size()); has_module(tensors, name)) return name;
    }
  }
  // A tied output layer has no tensor of its own.
  if (module == "lm_head" || module == "output") return module;
  fail("it adapts '{}', which the model does not have. Use the model that the adapter was trained on.",
       printable(module));
}

void add_pairs(const LowRanks& pairs, FunctionRef<double(const std::string& module, double rank)> scale_of,
               TensorCatalog& tensors) {
  if (pairs.empty()) fail("it holds no tensors. Save the adapter again.");
  for (const auto& [module, pair] : pairs) {
    const auto is_matrix = [](const std::optional<Tensor>& half) {
      return half && half->shape().size() == 2 && half->size() != 0 && is_float(half->dtype());
    };
    if (!is_matrix(pair.down) || !is_matrix(pair.up) || pair.up.value().shape()[1] != pair.down.value().shape()[0])
      fail("it has no pair of matrices for '{}'. {}", printable(module), kMergeRemedy);
    const std::string weights = module_in(tensors, escaped_name(module)) + ".weight";
    if (tensors.find(weights + kAdapterDown))
      fail("the model was saved with an adapter for '{}' already. Apply this one to the model's source.",
           printable(module));
    std::vector<float> up = to_vector<float>(pair.up.value());
    const auto scale = static_cast<float>(scale_of(module, static_cast<double>(pair.down.value().shape()[0])));
    if (!std::isfinite(scale)) fail("its alpha is not finite. Correct it, or download the adapter again.");
    for (float& value : up) value *= scale;
    tensors.add(weights + kAdapterDown, pair.down.value());
    tensors.add(weights + kAdapterUp, Tensor::from(up, pair.up.value().shape()));
  }
}

void check_peft_config(const Json& config) {
  if (const auto type = config.get_or<std::string>("peft_type", "LORA"); type != "LORA")
    fail("its peft_type is '{}', and only LORA is supported. {}", printable(type), kMergeRemedy);
  for (const char* key :
       {"use_dora", "use_qalora", "layer_replication", "alora_invocation_tokens", "arrow_config", "use_bdlora"}) {
    if (const std::optional<Json> value = config.find(key); value && !value->is_off())
      fail("its {} is not supported. {}", key, kMergeRemedy);
  }
  // The others change the model's own weights as the adapter is loaded.
  const std::optional<Json> start = config.find("init_lora_weights");
  if (start && start->is_string() &&
      !matches_any(start->as<std::string>(), std::array{"gaussian", "eva", "orthogonal"}))
    fail("its init_lora_weights, '{}', is not supported. {}", printable(start->as<std::string>()), kMergeRemedy);
}

double peft_alpha(const Json& config, const std::string& module) {
  if (const std::optional<Json> patterns = config.find("alpha_pattern")) {
    for (const auto& [suffix, alpha] : patterns->members()) {
      if (suffix.find_first_of("^$*+?[(|\\") != std::string::npos)
        fail("its alpha_pattern has a regular expression, which is not supported. {}", kMergeRemedy);
      if (module == suffix || module.ends_with("." + suffix)) return alpha.as<double>();
    }
  }
  return config.get<double>("lora_alpha");
}

// PEFT saves the weights of an output layer that it adapts, in case they were resized.
bool is_models_own(const std::string& module, const Tensor& saved, const TensorCatalog& tensors) {
  std::shared_ptr<SourceTensor> own = tensors.find(module + ".weight");
  for (const char* tied : {"model.embed_tokens.weight", "transformer.wte.weight"}) {
    if (!own && module == "lm_head") own = tensors.find(tied);
  }
  if (!own || own->shape != saved.shape() || !is_float(own->dtype)) return false;
  const Tensor elements = own->elements().to(saved.dtype());
  return std::memcmp(elements.data(), saved.data(), saved.byte_size()) == 0;
}

void add_peft(const Json& config, const TensorsByName& stored, TensorCatalog& tensors) {
  check_peft_config(config);
  constexpr std::string_view kWrapper = "base_model.model.";
  constexpr std::string_view kBase = ".base_layer.weight";
  LowRanks pairs;
  for (const auto& [wrapped, tensor] : stored) {
    const std::string name = wrapped.substr(wrapped.starts_with(kWrapper) ? kWrapper.size() : 0);
    if (name.ends_with(kBase) && is_models_own(name.substr(0, name.size() - kBase.size()), tensor, tensors)) continue;
    add_half(pairs, name, tensor, ".lora_A.weight", ".lora_B.weight");
  }
  const bool is_stabilized = config.get_or("use_rslora", false);
  const auto scale_of = [&](const std::string& module, double rank) {
    return peft_alpha(config, module) / (is_stabilized ? std::sqrt(rank) : rank);
  };
  add_pairs(pairs, scale_of, tensors);
}

void add_gguf(const Gguf& gguf, std::string_view architecture, TensorCatalog& tensors) {
  if (gguf.get_or<std::string>("adapter.type", "") != "lora")
    fail("this is not a LoRA adapter. Give --lora what convert_lora_to_gguf.py wrote.");
  if (const auto own = gguf.get<std::string>("general.architecture"); own != architecture)
    fail("it is for a '{}', and the model is a '{}'. Use the model that the adapter was trained on.", printable(own),
         architecture);
  if (gguf.has("adapter.alora.invocation_tokens"))
    fail("it is an activated LoRA, which is not supported. Choose another adapter.");
  LowRanks pairs;
  const TensorCatalog stored = gguf_tensors(gguf);
  for (const auto& [name, tensor] : stored.entries())
    add_half(pairs, name, tensor->elements(), ".weight.lora_a", ".weight.lora_b");
  const double alpha = gguf.get_or("adapter.lora.alpha", 0.0);
  add_pairs(pairs, [&](const std::string&, double rank) { return alpha != 0 ? alpha / rank : 1; }, tensors);
}

}  // namespace

void add_adapter(const AdapterFiles& files, std::string_view gguf_architecture, TensorCatalog& tensors) {
  const std::string& name = files.weights.name;
  if (files.config.has_value() != gguf_architecture.empty()) {
    fail("{}: the adapter and the model must both be GGUF, or neither. {}", name,
         files.config ? "Convert the adapter with llama.cpp's convert_lora_to_gguf.py."
                      : "Use the adapter's PEFT folder.");
  }
  if (files.config) {
    const Json config = Json::parse(*files.config);
    const TensorsByName stored = read_safetensors(files.weights);
    in_context(name, [&] { add_peft(config, stored, tensors); });
  } else {
    const Gguf gguf = Gguf::open(files.weights, folder_opener(std::filesystem::path(name).parent_path()));
    in_context(name, [&] { add_gguf(gguf, gguf_architecture, tensors); });
  }
}

}  // namespace nybble::families
