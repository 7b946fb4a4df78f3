#include "import/blocks/decoder.h"

#include <algorithm>

#include "base/error.h"
#include "formats/text.h"

namespace nybble::families {
namespace {

constexpr int64_t kUsualDecoderRows = 1;

// Buffers that transformers recomputes, scales for rounding activations, and parts that play no role in generating
// text.
constexpr auto kBesideDecoder = std::to_array<const char*>({"*.inv_freq",
                                                            "*.attn.bias",
                                                            "*.attn.masked_bias",
                                                            "*.input_scale",
                                                            "*.input_global_scale",
                                                            "*.activation_scale",
                                                            "*.k_scale",
                                                            "*.v_scale",
                                                            "v.*",
                                                            "mm.*",
                                                            "*vision_tower.*",
                                                            "*visual.*",
                                                            "*vision_model.*",
                                                            "*connector.*",
                                                            "*audio_tower.*",
                                                            "*embed_vision.*",
                                                            "*embed_audio.*",
                                                            "*vision_embedder.*",
                                                            "*multi_modal_projector.*",
                                                            "*v_head.*",
                                                            "*multiple_choice_head.*",
                                                            "mtp.*"});

const char* output_name(const Net& net) {
  if (net.is_gguf) return "output";
  return net.prefix() == "language_model.model." ? "language_model.lm_head" : "lm_head";
}

[[noreturn]] void refuse_whole_texts() {
  fail("it was made to embed or classify, and this architecture is supported only for generating text. {}",
       kExportRemedy);
}

// For each of RoPE's pairs, the place that it follows. Time, row and column take turns, until the last two run out.
Shape interleaved_axes(int64_t pairs, const std::vector<int64_t>& sections) {
  Shape axes(pairs);
  for (int64_t pair = 0; pair < pairs; ++pair) axes[pair] = pair / 3 < sections[pair % 3] ? pair % 3 : 0;
  return axes;
}

int64_t rope_switch_of(const Ropes& ropes) {
  const auto [first, last] = std::minmax(ropes.full.short_length, ropes.window.short_length);
  if (first != 0 && first != last)
    fail("its layer types change to long RoPE at different lengths, which is not supported. Choose another model.");
  return last;
}

}  // namespace

DecoderSizes read_llama_sizes(Net& net, const DecoderSizes& usual, const std::string& last_norm) {
  const Settings& settings = net.settings;
  const bool is_bidirectional = settings.is_bidirectional(usual.is_bidirectional);
  net.find_prefix(last_norm + ".weight", {"model.", "language_model.model.", "model.language_model.", "language_model.",
                                          "backbone.", "model.text_model."});
  DecoderSizes sizes = {.vocabulary = settings.size("vocab_size", usual.vocabulary),
                        .context = settings.size("max_position_embeddings", usual.context),
                        .width = settings.size("hidden_size", usual.width),
                        .mlp_width = settings.size("intermediate_size", usual.mlp_width),
                        .layers = settings.size("num_hidden_layers", usual.layers, kMostLayers),
                        .heads = settings.size("num_attention_heads", usual.heads),
                        .epsilon = settings.amount("rms_norm_eps", usual.epsilon),
                        .is_tied = settings.is_tied(usual.is_tied),
                        .is_bidirectional = is_bidirectional};
  sizes.key_heads = settings.key_heads(sizes.heads, usual.key_heads);
  sizes.head_size = settings.head_size(sizes.width, sizes.heads, usual.head_size);
  return sizes;
}

Mlp read_llama_mlp(const Net& net, const DecoderSizes& sizes) {
  return {sizes.mlp_width, net.settings.activation("hidden_act", "silu"), net.settings.flag("mlp_bias")};
}

void store_encoded(Net& net, const std::vector<std::array<Term, 2>>& layers, int64_t head_size) {
  Builder& builder = net.builder;
  const Term places = positions(builder, layers.front()[0].length(1)).cast(DType::int32);
  const ValueId zeros = places.filled(0, places.shape()).id();
  for (int64_t layer = 0; layer < std::ssize(layers); ++layer) {
    builder.name_nodes(fmt::format("encoded_keys.{}", layer));
    const auto rows = [&](int index) {
      return builder.reshape(layers[layer][index].id(), from_axis(layers[layer][index].shape(), 1));
    };
    // With ends of 0, it only stores them.
    const ValueId nothing =
        builder.add(CachedAttention{.heads = {head_size}, .layer = layer},
                    {rows(0), rows(0), rows(1), kAbsent, kAbsent, places.id(), zeros, kAbsent, zeros});
    builder.output(builder.node_name(), builder.narrow(nothing, 0, 0, 1));
  }
}

Decoder::Decoder(Net& net, const DecoderSizes& sizes, std::optional<EncoderInfo> encoder)
    : net_(net),
      sizes_(sizes),
      windows_(sizes.layers),
      encoder_(encoder),
      output_(net.as_stored(output_name(net))),
      token_table_(output_),
      output_table_(output_),
      last_stateful_(sizes.layers - 1),
      cache_layers_(encoder ? sizes.layers : 0) {
  if (sizes.heads % sizes.key_heads != 0) {
    fail("its {} attention heads cannot share {} key heads evenly. Correct the numbers, or download the model again.",
         sizes.heads, sizes.key_heads);
  }
  net.epsilon = static_cast<float>(sizes.epsilon);
  if (sizes.is_bidirectional || net.settings.task() != Settings::Task::generate) {
    const TextBatch& texts = texts_.emplace(net, sizes.context);
    last_stateful_ = sizes.layers;
    inputs_[DecoderInfo::kTokens] = texts.tokens().flatten().id();
    inputs_[DecoderInfo::kPositions] = texts.row_positions().id();
    inputs_[DecoderInfo::kLengths] = texts.row_lengths().id();
    return;
  }
  check_tower();
  Builder& builder = net.builder;
  const Type rows = {DType::int32, {builder.new_length("rows", kUsualDecoderRows)}};
  inputs_ = {
      builder.input("tokens", rows),
      builder.input("positions", rows),
      builder.input("sequences", rows),
      builder.input("lengths", rows),
      builder.input("sources", rows),
      builder.input("wanted", {DType::int32, {builder.new_length("outputs", 1)}}),
      builder.input("embeddings",
                    {DType::float32, {builder.new_length("embedded", 0), sizes.width * (1 + net.vision.deep_layers)}})};
  if (!net.vision.rope_sections.empty()) places_ = builder.input(kPlacesInput, {DType::int32, {rows.shape[0], 3}});
  if (encoder || net.vision.sees_whole_images) ends_ = builder.input(kEndsInput, rows);
  if (encoder) encodings_ = builder.input(kEncodingsInput, rows);
}

void Decoder::check_tower() {
  if (!net_.vision.exists()) return;
  std::vector<NamedGraph>& companions = net_.builder.graph().companions;
  const Graph& tower = companions.back().graph;
  const int64_t width = tower.shape(tower.outputs.front().value).back().value() / (1 + net_.vision.deep_layers);
  if (width == sizes_.width) return;
  companions.pop_back();
  net_.vision = {
      fmt::format("its vision tower gives embeddings of {}, but it takes {}. Use this model's own projector.", width,
                  sizes_.width)};
}

Term Decoder::embedding_part(int64_t index) const {
  return net_.term(inputs_[DecoderInfo::kEmbeddings]).narrow(1, index * sizes_.width, sizes_.width);
}

Term Decoder::add_image_features(const DecoderLayer& layer, const Term& x) {
  if (layer.index >= net_.vision.deep_layers) return x;
  (layer / "image_features").name_nodes();
  const Term sources = net_.term(inputs_[DecoderInfo::kSources]);
  const Term indices = max(sources + 1.0 - sources.size(sources.length(0)), 0.0);
  const Term candidates = joined(0, {x.filled(0, {1, sizes_.width}), embedding_part(1 + layer.index)});
  return x + candidates.gather(0, rows_after(layer, indices));
}

// A tied checkpoint may keep the matrix under either name, or both.
Term Decoder::embed(const char* module, double scale) {
  const Module embedding = net_ / module;
  if (texts_) {
    const Term tokens = look_up_tokens(embedding.has("weight") || !sizes_.is_tied ? embedding : output_,
                                       sizes_.vocabulary, sizes_.width);
    return scale != 1 ? tokens * scale : tokens;
  }
  const auto weights_of = [&](const Module& table) { return table_weights(table, sizes_.vocabulary, sizes_.width); };
  const bool has_both = embedding.has("weight") && output_.has("weight");
  const bool is_tied = has_both ? net_.checkpoint.drop_if_copy(output_.name() + ".weight", embedding.name() + ".weight")
                                : sizes_.is_tied;
  if (!is_tied && embedding.has("weight") && !has_both) {
    fail(
        "it has no tensor '{}.weight': it was saved without an output layer, and cannot generate text. Use a "
        "…ForCausalLM checkpoint, or if the embedding is meant to be that layer too, set tie_word_embeddings in "
        "config.json. To embed with it, save it with sentence-transformers.",
        output_.name());
  }
  token_table_ = is_tied && output_.has("weight") && !has_both ? output_ : embedding;
  output_table_ = is_tied ? token_table_ : output_;
  const ValueId weights = weights_of(token_table_);
  output_weights_ = is_tied ? weights : weights_of(output_table_);
  output_tensor_ = (is_tied && embedding.has("weight") ? embedding : output_).name() + ".weight";
  Term tokens = look_up(embedding, weights, net_.term(inputs_[DecoderInfo::kTokens]));
  if (scale != 1) tokens = tokens * scale;
  const ValueId candidates = net_.builder.add(Concat{0}, {tokens.id(), embedding_part(0).id()});
  return net_.term(candidates).gather(0, net_.term(inputs_[DecoderInfo::kSources]));
}

Term Decoder::embed_positions(const char* module, int64_t offset) {
  has_position_table_ = true;
  const Term places = net_.term(inputs_[DecoderInfo::kPositions]);
  return exact_rows(net_ / module, {sizes_.context + offset, sizes_.width},
                    offset != 0 ? places + static_cast<double>(offset) : places);
}

Term Decoder::look_up_tokens(const Module& table, int64_t rows, int64_t width) {
  return look_up(table, table_weights(table, rows, width), net_.term(inputs_[DecoderInfo::kTokens]));
}

std::vector<DecoderLayer> Decoder::layers(const char* path) const {
  std::vector<DecoderLayer> layers;
  for (const Module& module : net_.numbered(path, sizes_.layers)) layers.push_back({module, std::ssize(layers)});
  return layers;
}

Rotation Decoder::rotation(bool has_window) {
  const bool is_apart = has_window && ropes_.window != ropes_.full;
  Rotation& rotation = is_apart ? window_rotation_ : rotation_;
  if (rotation.cosines == kAbsent && !ropes_.full.frequencies.empty()) {
    net_.builder.name_nodes(is_apart ? "window_rope" : "rope");
    const Rope& rope = is_apart ? ropes_.window : ropes_.full;
    ValueId places = inputs_[DecoderInfo::kPositions];
    if (places_ != kAbsent) {
      const Shape axes = interleaved_axes(std::ssize(rope.frequencies), net_.vision.rope_sections);
      places = net_.term(places_).gather(1, net_.constant(Tensor::from(axes, {std::ssize(axes)}))).id();
    }
    rotation = add_rotation(net_.builder, rope, places, inputs_[DecoderInfo::kLengths]);
  }
  return rotation;
}

Term Decoder::grown(const Term& queries) {
  const auto [rate, period] = ropes_.full.query_growth;
  if (rate == 0) return queries;
  const Term positions = net_.term(inputs_[DecoderInfo::kPositions]).cast(DType::float32).with_axis(1);
  const Term periods = (positions / static_cast<double>(period)).apply(Function::floor);
  return queries * ((periods + 1.0).apply(Function::log) * rate + 1.0);
}

Term Decoder::attend(const DecoderLayer& layer, const Term& x, const SelfAttention& attention) {
  const Module module = layer / attention.module;
  auto [queries, keys, values] = project_qkv(module, attention.qkv, x, sizes_.heads * sizes_.head_size,
                                             sizes_.key_heads * sizes_.head_size, attention.has_qkv_bias);
  if (attention.norms_heads) {
    pass_over(net_.settings.config(), {"qk_norm", "use_qk_norm", "qk_layernorm"});
    queries = norm_heads(module / "q_norm", queries, sizes_.head_size);
    keys = norm_heads(module / "k_norm", keys, sizes_.head_size);
  }
  const Term mixed = mix(layer, {queries, keys, values},
                         {.scale = attention.scale, .softcap = attention.softcap, .has_rope = attention.has_rope});
  return linear(module / attention.output, mixed, {sizes_.width, attention.has_output_bias});
}

Term Decoder::mix(const DecoderLayer& layer, const std::array<Term, 3>& qkv, const Scoring& scoring) {
  const auto& [queries, keys, values] = qkv;
  const int64_t head_size = scoring.head_size != 0 ? scoring.head_size : sizes_.head_size;
  if (width_of(keys) != width_of(values))
    fail("the keys and values of layer {} differ in size. Download the model again.", layer.index);
  stored_keys_[layer.index] = {cache_layers_, width_of(keys) / head_size};
  return add_attention(layer, {.layer = cache_layers_++}, {grown(queries).id(), keys.id(), values.id()}, scoring);
}

Term Decoder::mix_shared(const DecoderLayer& layer, int64_t source_layer, const Term& queries, const Scoring& scoring) {
  const auto [cache_layer, heads] = stored_keys_.at(source_layer);
  return add_attention(layer, {.layer = cache_layer, .shared_key_heads = heads}, {queries.id(), kAbsent, kAbsent},
                       scoring);
}

Term Decoder::mix_encoded(const DecoderLayer& layer, const Term& queries, const Scoring& scoring) {
  const CachedAttention op = {
      .heads = {sizes_.head_size, scoring.scale.value_or(inverse_root(static_cast<double>(sizes_.head_size)))},
      .layer = layer.index,
      .shared_key_heads = sizes_.key_heads};
  (layer / "cross_attention").name_nodes();
  const auto rows = [&](ValueId input) { return rows_after(layer, net_.term(input)).id(); };
  return net_.term(
      net_.builder.add(op, {queries.id(), kAbsent, kAbsent, kAbsent, kAbsent, rows(inputs_[DecoderInfo::kPositions]),
                            rows(encodings_), kAbsent, rows(ends_)}));
}

Term Decoder::add_attention(const DecoderLayer& layer, CachedAttention op, std::vector<ValueId> qkv,
                            const Scoring& scoring) {
  const int64_t head_size = scoring.head_size != 0 ? scoring.head_size : sizes_.head_size;
  const float usual_scale = scoring.scale.value_or(inverse_root(static_cast<double>(head_size)));
  op.heads = {head_size, net_.settings.score_scale(usual_scale), scoring.softcap, ropes_.turns_neighbours};
  op.window = windows_[layer.index];
  const auto [cosines, sines] = scoring.has_rope ? rotation(op.window != 0) : Rotation();
  (layer / "attention").name_nodes();
  if (texts_) {
    if (op.shared_key_heads != 0 || scoring.sinks) refuse_whole_texts();
    Attention whole = {op.heads, Attention::kAll, sizes_.is_bidirectional ? Attention::kAll : 0};
    if (op.window != 0) whole.behind = sizes_.is_bidirectional ? op.window / 2 : op.window - 1;
    whole.ahead = std::min(whole.ahead, whole.behind);
    return texts_->attend(whole, {net_.term(qkv[0]), net_.term(qkv[1]), net_.term(qkv[2])}, {cosines, sines});
  }
  std::vector<ValueId> inputs = std::move(qkv);
  const auto going_on = [&](ValueId rows) {
    return layer.index > last_stateful_ && rows != kAbsent ? wanted_rows(rows) : rows;
  };
  for (const ValueId rows : {cosines, sines, inputs_[DecoderInfo::kPositions], inputs_[DecoderInfo::kSequences]})
    inputs.push_back(going_on(rows));
  inputs.insert(inputs.end(), {scoring.sinks ? scoring.sinks->id() : kAbsent,
                               net_.vision.sees_whole_images && op.window != 0 ? going_on(ends_) : kAbsent,
                               scoring.biases ? scoring.biases->id() : kAbsent});
  while (inputs.back() == kAbsent) inputs.pop_back();
  has_position_table_ = has_position_table_ || scoring.biases;
  return skip(layer, net_.term(net_.builder.add(op, std::move(inputs))));
}

Term Decoder::carry_state(Op op, std::vector<ValueId> inputs) {
  if (texts_) refuse_whole_texts();
  *cache_layer_of(op) = cache_layers_++;
  inputs.insert(inputs.end(), {inputs_[DecoderInfo::kPositions], inputs_[DecoderInfo::kSequences]});
  return net_.term(net_.builder.add(std::move(op), std::move(inputs)));
}

ValueId Decoder::wanted_rows(ValueId value) {
  const auto [rows, is_new] = wanted_rows_.try_emplace(value);
  if (is_new) rows->second = net_.term(value).gather(0, net_.term(inputs_[DecoderInfo::kWanted])).id();
  return rows->second;
}

Term Decoder::skip(const DecoderLayer& layer, const Term& x) {
  return layer.index == last_stateful_ ? rows_after(layer, x) : x;
}

Term Decoder::rows_after(const DecoderLayer& layer, const Term& x) {
  if (layer.index < last_stateful_) return x;
  const std::string outer_name = net_.builder.node_name();
  (layer / "attention").name_nodes();
  const Term wanted = net_.term(wanted_rows(x.id()));
  net_.builder.name_nodes(outer_name);
  return wanted;
}

void Decoder::refuse_unused() {
  for (int64_t extra = net_.settings.count("num_nextn_predict_layers", 0, kMostLayers); extra-- > 0;) {
    const std::string guessing = (net_ / "layers" / std::to_string(sizes_.layers + extra) / "").name();
    net_.checkpoint.pass_over(guessing);
    std::erase_if(net_.rotations.unapplied, [&](const std::string& tensor) { return tensor.starts_with(guessing); });
  }
  net_.checkpoint.refuse_unused(
      [](std::string_view name) { return matches_any(name, kBesideDecoder); },
      "Choose a model without it, or if it belongs to an adapter, merge that into the weights.");
}

void Decoder::finish_texts(const Term& rows) {
  const TextBatch& texts = texts_.value();
  Term x = rows.reshape({texts.size(), texts.length(), sizes_.width});
  // GGUF's copies of sentence-transformers' Dense modules. They are linear, so they may come before the pooling.
  for (const char* name : {"dense_2", "dense_3"}) {
    if (net_.is_gguf && net_.as_stored(name).has("weight")) x = stored_linear(net_.as_stored(name), x);
  }
  const Settings::Task task = net_.settings.task();
  const bool classifies = task == Settings::Task::classify_texts || task == Settings::Task::classify_tokens;
  if (task == Settings::Task::classify_texts) {
    const std::optional<Json> padding = net_.settings.config().find("pad_token_id");
    x = texts.last(x, padding ? std::optional(padding->as<int64_t>()) : std::nullopt);
  }
  const Module head = net_.as_stored(net_.is_gguf                            ? "cls.output"
                                     : net_.as_stored("score").has("weight") ? "score"
                                                                             : "classifier");
  if (classifies) x = stored_linear(head, x, head.has("bias"));
  net_.builder.output(classifies ? "logits" : "last_hidden_state", x.id());
  net_.checkpoint.pass_over(output_.name() + ".");
  refuse_unused();
}

void Decoder::norm_and_finish(const Module& norm, const Term& x, const LogitScaling& scaling) {
  if (texts_) return finish_texts(rms_norm(norm, x));
  const auto softcap = static_cast<float>(scaling.softcap);
  finish_logits(rms_norm(norm, x, static_cast<float>(1 / scaling.divisor) / (softcap != 0 ? softcap : 1)), softcap);
}

void Decoder::add_logits(const Term& x, float softcap) {
  const bool is_capped = softcap != 0;
  output_.name_nodes();
  ValueId bias = kAbsent;
  if (const Module barts = net_.as_stored("final_logits_bias"); barts.is_tensor() || output_.expects("bias", false)) {
    const Term stored = net_.constant(parameter(barts.is_tensor() ? barts : output_ / "bias", sizes_.vocabulary));
    bias = (is_capped ? stored * (1 / softcap) : stored).id();
  }
  const ValueId update = adapter_update(net_, output_.name() + ".weight", x, {sizes_.vocabulary});
  const Conv op = {.activation = is_capped ? Elementwise{Function::tanh} : kNoActivation};
  const Term logits =
      net_.term(net_.builder.add(op, {input_for(net_, output_tensor_, x).id(), output_weights_, bias, update}));
  net_.builder.output("logits", (is_capped ? logits * softcap : logits).id());
}

void Decoder::finish_logits(const Term& x, float softcap) {
  add_logits(scored_ != kAbsent ? x.gather(0, net_.term(scored_)) : x, softcap);
  if (scored_ != kAbsent) net_.builder.output("hidden", x.id());
  refuse_unused();
  net_.model.decoder = {
      .vocabulary = sizes_.vocabulary,
      .width = sizes_.width,
      .context = std::max(sizes_.context, ropes_.full.reach),
      .has_position_table = has_position_table_,
      .rope_switch = rope_switch_of(ropes_),
      .rereads_at_rope_switch = !ropes_.full.long_frequencies.empty() || !ropes_.window.long_frequencies.empty(),
      .encoder = encoder_,
      .vision = net_.vision,
      .has_prediction_head = scored_ != kAbsent};
}

}  // namespace nybble::families
