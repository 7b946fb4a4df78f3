#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.h"
#include "import/blocks.h"
#include "import/language/encoder.h"

namespace nybble::language {
namespace {

constexpr int64_t kUsualTextLength = 128;

// Half the buckets are for each direction. Half of those hold one distance each, and the rest ever more.
constexpr int64_t kDistanceBuckets = 32;
constexpr int64_t kFarthestDistance = 128;

int64_t bucket_of(int64_t offset) {
  constexpr int64_t kHalf = kDistanceBuckets / 2;
  constexpr int64_t kExact = kHalf / 2;
  int64_t bucket = std::abs(offset);
  if (bucket >= kExact) {
    const double share =
        std::log2(static_cast<double>(bucket) / kExact) / std::log2(double{kFarthestDistance} / kExact);
    bucket = std::min(kExact + static_cast<int64_t>(share * (kHalf - kExact)), kHalf - 1);
  }
  return offset > 0 ? kHalf + bucket : bucket;
}

class EncoderGraph {
 public:
  EncoderGraph(Builder& builder, const EncoderSpec& spec, Checkpoint& checkpoint)
      : builder_(builder),
        spec_(spec),
        names_(spec.names),
        checkpoint_(checkpoint),
        layers_(builder, checkpoint, spec.style),
        head_size_(head_size_of(spec.width, spec.heads)),
        batch_(builder.new_length("batch", 1)),
        longest_(rows(names_.prefix + names_.positions) - (spec.padding_token.value_or(-1) + 1)),
        length_(builder.new_length("length", std::clamp<int64_t>(longest_, 1, kUsualTextLength))) {}

  std::vector<TensorInfo> build(const std::set<std::string>& overridden) {
    std::vector<TensorInfo> left_out;
    const auto optional_input = [&](const char* name, bool is_exported) {
      if (overridden.contains(name)) return builder_.input(name, {DType::int64, {batch_, length_}});
      left_out.push_back({name,
                          DType::int64,
                          {-1, -1},
                          is_exported ? std::vector<std::string>{"batch", "length"} : std::vector<std::string>(2),
                          true});
      return kAbsent;
    };
    const ValueId tokens = builder_.input("input_ids", {DType::int64, {batch_, length_}});
    if (const ValueId mask = optional_input("attention_mask", true); mask != kAbsent) {
      builder_.name_nodes("attention_mask");
      mask_ = builder_.cast(mask, DType::boolean);
    }
    // RoBERTa and its kin have a table of token types, but their tokenizers give none.
    ValueId x = embed(tokens, names_.token_types.empty()
                                  ? kAbsent
                                  : optional_input("token_type_ids", !spec_.padding_token &&
                                                                         rows(names_.prefix + names_.token_types) > 1));
    if (!names_.relative_bias.empty()) bias_ = relative_bias();
    for (int64_t index = 0; index < spec_.layers; ++index)
      x = layer(fmt::format("{}{}{}.", names_.prefix, names_.layers, index), x);
    if (spec_.classifier) builder_.output("logits", classify(*spec_.classifier, x));
    if (!spec_.classifier || spec_.classifier->keeps_hidden_state) builder_.output("last_hidden_state", x);
    return left_out;
  }

 private:
  int64_t rows(const std::string& module) const { return checkpoint_.rows(module + ".weight"); }
  ValueId integer(int64_t value) { return builder_.scalar(static_cast<double>(value), DType::int64); }
  ValueId sum(ValueId a, ValueId b) { return builder_.apply(Function::add, {a, b}); }

  ValueId table_rows(const std::string& name, ValueId indices) {
    return layers_.exact_rows(names_.prefix + name, {rows(names_.prefix + name), spec_.width}, indices);
  }

  ValueId positions(ValueId tokens) {
    builder_.name_nodes(names_.prefix + names_.positions);
    builder_.assume().require(
        is_less(length_, longest_ + 1),
        fmt::format("input_ids is {{}}, but the model takes at most {} tokens. Shorten the text.", longest_),
        {{batch_, length_}});
    if (!spec_.padding_token) return builder_.add(Iota{length_}, {});

    const ValueId padding = integer(*spec_.padding_token);
    const ValueId is_padding = builder_.apply(Function::equal, {tokens, padding});
    // A running count of the other tokens, by doubling.
    ValueId count = builder_.apply(Function::select, {is_padding, integer(0), integer(1)});
    for (int64_t shift = 1; shift < longest_; shift *= 2) {
      const ValueId shifted = builder_.add(Pad{Pad::Mode::constant, {0, shift}, {0, 0}}, {count});
      count = sum(count, builder_.narrow(shifted, 1, 0, length_));
    }
    return builder_.apply(Function::select, {is_padding, padding, sum(count, padding)});
  }

  ValueId embed(ValueId tokens, ValueId types) {
    const std::string name = names_.prefix + names_.embedding;
    builder_.name_nodes(name);
    ValueId x = builder_.add(Lookup{}, {tokens, layers_.weights(name, rows(name), spec_.width)});
    if (!names_.token_types.empty()) x = sum(x, table_rows(names_.token_types, types == kAbsent ? integer(0) : types));
    x = sum(x, table_rows(names_.positions, positions(tokens)));
    return layers_.norm(names_.prefix + names_.embedding_norm, x);
  }

  // [heads, length, length]
  ValueId relative_bias() {
    const std::string name = names_.prefix + names_.relative_bias;
    std::vector<int64_t> buckets;
    for (int64_t offset = -kFarthestDistance; offset <= kFarthestDistance; ++offset)
      buckets.push_back(bucket_of(offset));
    const ValueId by_offset = layers_.exact_rows(name, {std::max(rows(name), kDistanceBuckets), spec_.heads},
                                                 builder_.constant(Tensor::from(buckets, {std::ssize(buckets)})));
    const ValueId keys = builder_.add(Iota{length_}, {});
    ValueId index = builder_.apply(Function::subtract,
                                   {sum(keys, integer(kFarthestDistance)), builder_.reshape(keys, {length_, 1})});
    index = builder_.apply(Function::min,
                           {builder_.apply(Function::max, {index, integer(0)}), integer(2 * kFarthestDistance)});
    return builder_.add(Gather{1}, {builder_.transpose(by_offset, {1, 0}), index});
  }

  // Attention takes no bias, so this is spelt out.
  ValueId attend_with_bias(ValueId queries, ValueId keys, ValueId values, float scale) {
    const auto by_head = [&](ValueId x, Shape order) {
      return builder_.transpose(builder_.reshape(x, {batch_, length_, spec_.heads, head_size_}), std::move(order));
    };
    queries = builder_.apply(Function::multiply, {queries, builder_.scalar(scale, DType::float32)});
    ValueId scores = sum(builder_.add(MatMul{}, {by_head(queries, {0, 2, 1, 3}), by_head(keys, {0, 2, 3, 1})}), bias_);
    if (mask_ != kAbsent) {
      const ValueId lowest = builder_.scalar(std::numeric_limits<float>::lowest(), DType::float32);
      scores = builder_.apply(Function::select, {builder_.reshape(mask_, {batch_, 1, 1, length_}), scores, lowest});
    }
    const ValueId mixed = builder_.add(MatMul{}, {builder_.add(Softmax{}, {scores}), by_head(values, {0, 2, 1, 3})});
    return builder_.reshape(builder_.transpose(mixed, {0, 2, 1, 3}), {batch_, length_, spec_.width});
  }

  ValueId attention(const std::string& prefix, ValueId x) {
    const auto [queries, keys, values] = layers_.qkv(prefix, names_.qkv, x, spec_.width, spec_.width, true);
    builder_.name_nodes(prefix + "attention");
    const auto scale = static_cast<float>(1 / std::sqrt(head_size_));
    if (bias_ != kAbsent) return attend_with_bias(queries, keys, values, scale);
    return builder_.add(Attention{.head_size = head_size_, .scale = scale},
                        {queries, keys, values, kAbsent, kAbsent, kAbsent, kAbsent, mask_});
  }

  ValueId layer(const std::string& prefix, ValueId x) {
    x = layers_.linear({prefix + names_.attention_output, spec_.width}, attention(prefix, x), {.residual = x});
    x = layers_.norm(prefix + names_.attention_norm, x);
    const ValueId wide = layers_.linear({prefix + names_.up, spec_.mlp_width}, x, {.activation = spec_.activation});
    x = layers_.linear({prefix + names_.down, spec_.width}, wide, {.residual = x});
    return layers_.norm(prefix + names_.mlp_norm, x);
  }

  ValueId classify(const Classifier& classifier, ValueId x) {
    const auto has_bias = [&](const std::string& module) { return checkpoint_.has(module + ".bias"); };
    if (!classifier.pooler.empty()) {
      builder_.name_nodes(classifier.pooler);
      const ValueId first = builder_.add(Gather{1}, {x, integer(0)});
      x = layers_.linear({classifier.pooler, spec_.width, has_bias(classifier.pooler)}, first,
                         {.activation = classifier.activation});
    }
    return layers_.linear({classifier.output, rows(classifier.output), has_bias(classifier.output)}, x);
  }

  Builder& builder_;
  const EncoderSpec& spec_;
  const EncoderNames& names_;
  Checkpoint& checkpoint_;
  Layers layers_;
  int64_t head_size_;
  Dim batch_;
  int64_t longest_;  // Of the texts that have a position for each token.
  Dim length_;
  ValueId mask_ = kAbsent;
  ValueId bias_ = kAbsent;
};

}  // namespace

std::vector<TensorInfo> build_encoder(Builder& builder, const EncoderSpec& spec, Checkpoint& checkpoint,
                                      const std::set<std::string>& overridden_inputs) {
  std::vector<TensorInfo> left_out = EncoderGraph(builder, spec, checkpoint).build(overridden_inputs);
  // Heads for other tasks come after the last hidden state, and do not change it.
  const auto is_harmless = [&](std::string_view name) {
    if (name.ends_with("_ids")) return true;
    return spec.ignores_other_heads && !name.starts_with(spec.names.prefix + spec.names.layers) &&
           !name.starts_with(spec.names.prefix + "embeddings.");
  };
  checkpoint.refuse_unused(is_harmless, kExportRemedy);
  return left_out;
}

}  // namespace nybble::language
