// What the vision towers of language models share. ir/decoder.h gives their inputs and output.
#pragma once

#include <optional>

#include "import/blocks/layers.h"
#include "import/blocks/rope.h"

namespace nybble::families {

// A folder's config.json, or the metadata of a GGUF model and of its projector.
class TowerSettings {
 public:
  explicit TowerSettings(Json config) : config_(std::move(config)) {}
  TowerSettings(Metadata model, Gguf projector) : model_(std::move(model)), projector_(std::move(projector)) {}

  // These two are of a folder,
  const Json& whole() const { return config_.value(); }
  Json vision() const { return whole().at("vision_config"); }
  // and these of GGUF.
  const Metadata& model() const { return model_.value(); }
  const Gguf& projector() const { return projector_.value(); }

  // `key` is in vision_config, and `gguf_key` under "clip.vision.".
  int64_t size(const char* key, const char* gguf_key, int64_t usual, int64_t most = kLargestHead) const;
  float epsilon(const char* key, double usual) const;
  // GGUF's is the tanh form of GELU.
  Elementwise activation(const char* key) const;
  // RoPE's frequencies for one of the two axes.
  std::vector<float> axis_frequencies(int64_t head_size, double usual_theta) const;

 private:
  std::optional<Json> config_;
  std::optional<Metadata> model_;
  std::optional<Gguf> projector_;
};

struct TowerInputs {
  TowerInputs(Net& net, int64_t patch, int64_t merge);

  Term rows() const { return places.at(1, 0); }
  Term columns() const { return places.at(1, 1); }
  // [1, patches, width] to [images' rows, merge * merge * width]
  Term merged(const Term& x) const { return x.reshape({squares, square * width_of(x)}); }

  int64_t square;  // The patches in one.
  Dim squares;
  Term patches;
  Term places;
};

// The module under one of `folder_prefixes` that has `tensor`, or GGUF's. It throws unless that tensor is there.
Module tower_root(Net& net, const std::string& tensor, std::initializer_list<const char*> folder_prefixes);
// A convolution whose kernel covers `x`, as a linear layer that is never quantised.
Term project_patches(const Module& tensor, const Term& x, const Shape& shape);
// Each [1, patches, pairs]: the first axis takes the first half of the pairs.
Rotation rotation_by_axes(Net& net, const std::vector<float>& frequencies, const Term& first, const Term& second);
// Gives the output, and refuses the tensors under `root` that went unused.
void finish_tower(const Module& root, const Term& embeddings);

}  // namespace nybble::families
