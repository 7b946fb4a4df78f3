// The members of Decoder that build kHeadGraph.
#include "base/error.h"
#include "import/blocks/decoder.h"

namespace nybble::families {

PredictionHead PredictionHead::after_layers(Net& net, int64_t layers) {
  const Module layer = net / "layers" / std::to_string(layers);
  return {layer, layer / "enorm", layer / "hnorm", layer / "eh_proj", layer / "shared_head.norm"};
}

void Decoder::add_prediction_head(const PredictionHead& head, LayerFunction layer) {
  if (!net_.import.wants_prediction_head || texts_) return;
  if (!net_.checkpoint.has_elements(head.projection.name() + ".weight")) return;
  try {
    net_.add_companion(kHeadGraph, [&] { Decoder(*this).build_head(head, layer); });
  } catch (const Error&) {
    return;  // The model's answers do not depend on it.
  }
  ++cache_layers_;
  scored_ = net_.builder.input(kScoredInput, {DType::int32, {net_.builder.new_length("scored", 1)}});
}

// On a copy of the model's Decoder, whose values belong to the other graph.
void Decoder::build_head(const PredictionHead& head, LayerFunction layer) {
  Builder& builder = net_.builder;
  const Type rows = {DType::int32, {builder.new_length("rows", 1)}};
  inputs_[DecoderInfo::kTokens] = builder.input("tokens", rows);
  inputs_[DecoderInfo::kPositions] = builder.input("positions", rows);
  inputs_[DecoderInfo::kSequences] = builder.input("sequences", rows);
  inputs_[DecoderInfo::kLengths] = builder.input("lengths", rows);
  inputs_[DecoderInfo::kWanted] = builder.input("wanted", {DType::int32, {builder.new_length("outputs", 1)}});
  const Term previous = net_.term(builder.input("previous", {DType::float32, {rows.shape[0], sizes_.width}}));
  places_ = kAbsent;
  last_stateful_ = 0;
  output_weights_ = table_weights(output_table_, sizes_.vocabulary, sizes_.width);

  const Term tokens = look_up_tokens(token_table_, sizes_.vocabulary, sizes_.width);
  const Term both = joined(1, {rms_norm(head.token_norm, tokens), rms_norm(head.hidden_norm, previous)});
  const Term x = layer(*this, {head.layer, 0}, linear(head.projection, both, {sizes_.width, false}));
  const Term hidden = rms_norm(head.last_norm, x);
  add_logits(hidden, 0);
  builder.output("hidden", hidden.id());
}

}  // namespace nybble::families
