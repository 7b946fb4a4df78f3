#include "import/onnx/harmless.h"

#include <algorithm>
#include <vector>

#include "formats/read_settings.h"

namespace nybble::onnx {
namespace {

// Names are patterns.
struct HarmlessParts {
  std::vector<const char*> operators;
  std::vector<const char*> attributes;
  std::vector<size_t> inputs;
};

const std::vector<HarmlessParts>& harmless_parts() {
  static const std::vector<HarmlessParts> parts = {
      // Tools' own notes, and hints on how to run.
      {{"*"}, {"__*", "consumed_inputs"}},
      {{"LinearAttention"}, {"chunk_size"}},
      {{"TopK"}, {"sorted"}},
      {{"com.microsoft::MatMulBnb4"}, {"training_mode"}},
      // ONNX Runtime computes the same whatever these are.
      {{"com.microsoft::EmbedLayerNormalization"}, {"mask_index_type"}},
      {{"com.microsoft::RotaryEmbedding"}, {"is_packed_batching", "scale"}},

      // They choose among float types, and nybble computes in float32 or wider.
      {{"*Normalization*", "Range"}, {"stash_type"}},
      {{"Attention"}, {"softmax_precision"}},
      {{"DequantizeLinear"}, {"output_dtype"}},
      {{"QuantizeLinear"}, {"precision"}},
      // They apply only to float8, which is refused.
      {{"Cast", "CastLike", "QuantizeLinear"}, {"round_mode", "saturate"}},

      // They repeat what the other inputs say.
      {{"*Conv", "ConvInteger", "ConvTranspose"}, {"kernel_shape"}},
      {{"*LSTM", "GRU", "RNN"}, {"hidden_size"}},
      {{"*NormalizationGrad"}, {"epsilon"}},
      {{"Optional"}, {"type"}},
      {{"STFT"}, {}, {3}},
      {{"com.microsoft::MultiHeadAttention"}, {"num_heads"}},

      // They are read wherever they apply: pads unless there is an auto_pad, a ratio in training, and so on.
      {{"*Conv", "*Pool", "ConvInteger", "ConvTranspose"}, {"pads"}},
      {{"BatchNormalization"}, {"momentum"}},
      {{"Dropout"}, {"ratio", "seed"}, {1}},
      {{"Gemm", "com.microsoft::FusedGemm"}, {"beta"}, {2}},
      {{"If"}, {"else_branch", "then_branch"}},
      {{"MaxPool"}, {"storage_order"}},
      {{"OptionalHasElement"}, {}, {0}},
      {{"Pad"}, {"value"}, {2}},
      {{"Reduce*"}, {"noop_with_empty_axes"}},
      {{"Reshape"}, {"allowzero"}},
      {{"Resize"},
       {"antialias", "cubic_coeff_a", "exclude_outside", "extrapolation_value", "keep_aspect_ratio_policy",
        "nearest_mode"},
       {1, 2}},
      {{"Scan"}, {"scan_output_axes", "scan_output_directions"}},
      {{"com.microsoft::Attention"}, {"mask_filter_value", "rotary_embedding_dim"}, {6}},
      {{"com.microsoft::MultiHeadAttention", "com.microsoft::QAttention"}, {"mask_filter_value"}},
      {{"com.microsoft::GroupQueryAttention"},
       {"k_norm_epsilon", "q_norm_epsilon", "qk_norm_epsilon", "rotary_interleaved", "smooth_softmax"},
       {6, 7, 8, 9}},
  };
  return parts;
}

}  // namespace

bool is_harmless_attribute(std::string_view op, std::string_view attribute) {
  return std::ranges::any_of(harmless_parts(), [&](const HarmlessParts& parts) {
    return matches_any(op, parts.operators) && matches_any(attribute, parts.attributes);
  });
}

bool is_harmless_input(std::string_view op, size_t index) {
  return std::ranges::any_of(harmless_parts(), [&](const HarmlessParts& parts) {
    return std::ranges::count(parts.inputs, index) > 0 && matches_any(op, parts.operators);
  });
}

}  // namespace nybble::onnx
