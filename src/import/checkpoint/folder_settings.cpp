#include <algorithm>

#include "base/error.h"
#include "import/checkpoint/settings.h"

namespace nybble::families {
namespace {

Settings::Task task_of(const Json& config, bool has_pooling) {
  for (const std::string& name : config.get_or<std::vector<std::string>>("architectures", {})) {
    if (name.ends_with("ForSequenceClassification")) return Settings::Task::classify_texts;
    if (name.ends_with("ForTokenClassification")) return Settings::Task::classify_tokens;
  }
  return has_pooling ? Settings::Task::embed : Settings::Task::generate;
}

class FolderSettings final : public Settings {
 public:
  FolderSettings(const Json& config, const Checkpoint& checkpoint, bool has_pooling)
      : Settings(config), checkpoint_(checkpoint), task_(task_of(config, has_pooling)) {}

  int64_t size(std::string_view key, int64_t usual, int64_t most) const override {
    return size_in(config(), key, usual, most);
  }
  int64_t count(std::string_view key, int64_t usual, int64_t most) const override {
    return amount(key, static_cast<double>(usual)) == 0 ? 0 : size(key, usual, most);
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

  bool is_bidirectional(bool may_be) const override {
    // Only an image's rows see ahead under "vision".
    const std::optional<Json> ahead = config().find("use_bidirectional_attention");
    const bool sees_ahead = ahead && !ahead->is_off() && !(ahead->is_string() && ahead->as<std::string>() == "vision");
    if (sees_ahead && !may_be)
      fail("config.json sets use_bidirectional_attention, which is not supported for this architecture. {}",
           kExportRemedy);
    for (const char* key : {"is_causal", "causal"}) {
      if (!flag(key, true)) fail("config.json turns {} off, which is not supported. {}", key, kExportRemedy);
    }
    return sees_ahead;
  }

  Task task() const override { return task_; }

  void require_encoder(bool has_position_table) const override {
    refuse_flag(config(), "is_decoder", kDecoderRemedy);
    if (!has_position_table) return;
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
    return {rope_from_config(config(), usual, false, usual.full_head_size.value_or(head_size), context),
            rope_from_config(config(), usual, true, head_size, context), usual.turns_neighbours};
  }

  std::optional<Classifier> classifier(const Classifier& of_texts) const override {
    std::optional<Classifier> classifier;
    if (task_ == Task::classify_texts) classifier = of_texts;
    if (task_ == Task::classify_tokens) classifier = {.output = "classifier"};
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
    require_layer_types("layer_types", {"full_attention", "attention", "sliding_attention"});
    return types;
  }

  const Checkpoint& checkpoint_;
  Task task_;
};

}  // namespace

void Settings::require_layer_types(std::string_view key, std::initializer_list<std::string_view> known) const {
  for (const std::string& type : config_.get_or<std::vector<std::string>>(key, {})) {
    if (std::ranges::count(known, type) == 0)
      fail("config.json's {} has '{}', which is not supported. {}", key, printable(type), kDecoderRemedy);
  }
}

void Settings::require_activation(std::string_view key, std::initializer_list<std::string_view> known) const {
  const std::optional<Json> name = config_.find(key);
  if (name && std::ranges::count(known, name->as<std::string>()) == 0)
    fail("the {} '{}' is not supported for this architecture. {}", key, printable(name->as<std::string>()),
         kDecoderRemedy);
}

std::unique_ptr<Settings> folder_settings(const Json& config, const Checkpoint& checkpoint, bool has_pooling) {
  return std::make_unique<FolderSettings>(config, checkpoint, has_pooling);
}

}  // namespace nybble::families
