// Inputs to calibrate or compare a model on, from a text, images or arrays.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/model_source.h"
#include "ir/decoder.h"
#include "media/image_preparation.h"
#include "nybble/tensor_info.h"

namespace nybble {

// The inputs of one run. For a language model, that is `input_ids` [1, length].
using Sample = std::vector<NamedTensor>;

constexpr std::string_view kTokenInput = "input_ids";

// The model that samples are for.
struct SampleTarget {
  const ModelSource& source;
  std::vector<TensorInfo> inputs;  // Not used for a language model.
  std::optional<DecoderInfo> decoder;
  ImageOptions images;
};

// Where there is more, what is taken is spread evenly over it.
struct SampleLimits {
  int64_t tokens;
  int64_t window;   // The most tokens in one sequence.
  int64_t items;    // Images, or entries along arrays' first axis.
  bool adds_crops;  // Too few images are filled up with crops and mirror images of them.
};

struct SampleSet {
  std::vector<Sample> samples;    // Never empty.
  std::optional<int64_t> tokens;  // How many there are, if they are a text's.
};

// `path` is a text, an image, an npy or npz file, or a folder of images or of arrays. Errors name it.
SampleSet read_samples(const std::string& path, const SampleTarget& target, const SampleLimits& limits);
SampleSet samples_from_text(std::string_view text, const SampleTarget& target, const SampleLimits& limits);

// Two exports of one model may name their only input differently.
Sample renamed_for(const std::vector<TensorInfo>& inputs, Sample sample);

// Between a language model's sample and its tokens.
Sample sample_of(const std::vector<int32_t>& tokens);
std::vector<int32_t> tokens_of(const Sample& sample);

// At most `count` of the items, evenly spaced from the first on.
template <class Item>
std::vector<Item> spread(const std::vector<Item>& items, int64_t count) {
  if (count >= std::ssize(items)) return items;
  std::vector<Item> taken;
  taken.reserve(count);
  for (int64_t index = 0; index < count; ++index) taken.push_back(items[index * std::ssize(items) / count]);
  return taken;
}

}  // namespace nybble
