#include "base/error.h"
#include "import/checkpoint/settings.h"

namespace nybble::families {
namespace {

class FolderSettings final : public Settings {
 public:
  FolderSettings(const Json& config, const Checkpoint& checkpoint) : Settings(config), checkpoint_(checkpoint) {}

  int64_t size(std::string_view key, int64_t usual, int64_t most) const override {
    return size_in(config(), key, usual, most);
  }
  double positive(std::string_view key, double usual) const override { return positive_in(config(), key, usual); }
  double amount(std::string_view key, double usual) const override { return amount_in(config(), key, usual); }
  bool flag(std::string_view key, bool usual) const override { return config().get_or(key, usual); }

  std::vector<bool> pattern(std::string_view list_key, std::string_view period_key, int64_t usual_period,
                            int64_t layers) const override {
    const auto listed = config().get_or<std::vector<int64_t>>(list_key, {});
    if (!listed.empty() && std::ssize(listed) < layers) config().at(list_key).refuse("a 0 or 1 for each layer");
    const int64_t period = size_in(config(), period_key, usual_period);
    std::vector<bool> pattern(layers);
    for (int64_t layer = 0; layer < layers; ++layer)
      pattern[layer] = listed.empty() ? is_inside_period(layer, period) : listed[layer] != 0;
    return pattern;
  }

  void require_dense_decoder() const override {
    // Such a model makes vectors and not text, so an export can serve.
    refuse_flag(config(), "use_bidirectional_attention", kExportRemedy);
    for (const char* key : {"is_causal", "causal"}) {
      if (!flag(key, true)) fail("config.json turns {} off, which is not supported. {}", key, kExportRemedy);
    }
    for (const char* key : {"num_local_experts", "num_experts"}) {
      if (config().get_or<int64_t>(key, 0) > 1)
        fail("config.json sets {}, and a mixture of experts is not supported. Use a dense model.", key);
    }
  }

  void require_encoder() const override {
    refuse_flag(config(), "is_decoder", kDecoderRemedy);
    if (const auto type = config().get_or<std::string>("position_embedding_type", "absolute"); type != "absolute")
      fail("the position_embedding_type '{}' is not supported. {}", printable(type), kExportRemedy);
  }

  // A null asks for one for each head, whatever is usual.
  int64_t key_heads(int64_t heads, int64_t usual) const override {
    constexpr std::string_view kKey = "num_key_value_heads";
    return size_in(config(), kKey, usual != 0 && !config().has(kKey) ? usual : heads);
  }

  int64_t head_size(int64_t width, int64_t heads, int64_t usual) const override {
    if (usual == 0 && !config().find("head_dim")) return head_size_of(width, heads);
    return size_in(config(), "head_dim", usual, kLargestHead);
  }

  float score_scale(float usual) const override { return usual; }

  std::vector<int64_t> windows(int64_t layers, const WindowDefaults& usual) const override {
    const bool is_off = amount("sliding_window", static_cast<double>(usual.window)) == 0;
    const int64_t window = is_off ? 0 : size_in(config(), "sliding_window", usual.window);
    const std::vector<std::string> types = usual.heeds_layer_types ? layer_types(layers) : std::vector<std::string>();
    std::vector<int64_t> windows(layers);
    for (int64_t layer = 0; layer < layers && usual.is_used; ++layer) {
      const bool is_usual = usual.has_window ? usual.has_window(layer) : is_inside_period(layer, usual.period);
      if (types.empty() ? is_usual : types[layer] == "sliding_attention") windows[layer] = window;
    }
    return windows;
  }

  Ropes ropes(int64_t head_size, int64_t context, const RopeDefaults& usual) const override {
    refuse_flag(config(), "rope_interleaved", kDecoderRemedy);
    if (!flag("use_rope", true)) fail("config.json turns use_rope off, which is not supported. Choose another model.");
    return {rope_from_config(config(), usual, false, head_size, context),
            rope_from_config(config(), usual, true, head_size, context)};
  }

  std::optional<Classifier> classifier(const Classifier& of_texts) const override {
    std::optional<Classifier> classifier;
    for (const std::string& name : config().get_or<std::vector<std::string>>("architectures", {})) {
      if (name.ends_with("ForSequenceClassification")) classifier = of_texts;
      if (name.ends_with("ForTokenClassification")) classifier = {.output = "classifier"};
    }
    if (classifier && !checkpoint_.has(classifier->output + ".weight")) {
      fail(
          "it has no tensor '{}.weight', though the architectures of config.json name a classifier. Take that name out "
          "to get the last hidden state, or export a head of its own design to ONNX.",
          classifier->output);
    }
    return classifier;
  }

 private:
  std::vector<std::string> layer_types(int64_t layers) const {
    const auto types = config().get_or<std::vector<std::string>>("layer_types", {});
    if (!types.empty() && std::ssize(types) != layers)
      config().at("layer_types").refuse(fmt::format("a list of {} types, one for each layer", layers));
    for (const std::string& type : types) {
      if (type != "full_attention" && type != "attention" && type != "sliding_attention")
        fail("config.json's layer_types has '{}', which is not supported. {}", printable(type), kDecoderRemedy);
    }
    return types;
  }

  const Checkpoint& checkpoint_;
};

}  // namespace

std::unique_ptr<Settings> folder_settings(const Json& config, const Checkpoint& checkpoint) {
  return std::make_unique<FolderSettings>(config, checkpoint);
}

}  // namespace nybble::families
