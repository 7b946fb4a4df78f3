#include <algorithm>
#include <bit>
#include <cmath>

#include "base/half.h"
#include "reference/operations.h"

namespace nybble::reference {
namespace {

using Vector = std::vector<double>;

struct KeyAndValue {
  Vector key;
  Vector value;
};

Vector head_of(const Input& input, int64_t row, int64_t head, int64_t size) {
  Vector values(size);
  for (int64_t i = 0; i < size; ++i) values[i] = input.real(row * input.shape.back() + head * size + i);
  return values;
}

Vector turned(const AttentionHeads& heads, const Call& call, int64_t row, Vector head) {
  const Input* cosines = call.optional(Attention::kCosines);
  const int64_t pairs = cosines != nullptr ? cosines->shape.back() : 0;
  for (int64_t pair = 0; pair < pairs; ++pair) {
    double& a = head[heads.turns_neighbours ? 2 * pair : pair];
    double& b = head[heads.turns_neighbours ? 2 * pair + 1 : pair + pairs];
    const double cosine = cosines->real(row * pairs + pair);
    const double sine = call.inputs[Attention::kSines].real(row * pairs + pair);
    const double first = a * cosine - b * sine;
    b = b * cosine + a * sine;
    a = first;
  }
  return head;
}

KeyAndValue from_inputs(const AttentionHeads& heads, const Call& call, int64_t row, int64_t head) {
  return {turned(heads, call, row, head_of(call.inputs[Attention::kKeys], row, head, heads.size)),
          head_of(call.inputs[Attention::kValues], row, head, heads.size)};
}

const KvCache& cache_of(const Call& call, int64_t row) {
  return *call.caches[call.inputs[CachedAttention::kSequences].integer(row)];
}

// By the definition: element j counts against element i if their places in the block share an odd number of bits.
Vector rotated(Vector head, int64_t size) {
  head.resize(size);
  const auto block = static_cast<uint64_t>(size & -size);
  Vector result(size);
  for (uint64_t i = 0; i < result.size(); ++i) {
    for (uint64_t j = 0; j < block; ++j)
      result[i] += head[i / block * block + j] * (std::popcount(i & j) % 2 == 0 ? 1 : -1);
  }
  return result;
}

// One position's key or value in a coded page.
struct CodedRow {
  const KvLayout& layout;
  std::byte* page;
  int64_t position;
  int64_t (KvLayout::*offset)(int64_t, int64_t) const;

  std::byte& byte_of(int64_t element) const {
    return page[(layout.*offset)(position, element % layout.code_row_bytes())];
  }
  int shift_of(int64_t element) const { return element < layout.code_row_bytes() ? 0 : 4; }
  int levels() const { return 1 << layout.code_bits; }

  void write(const Vector& head) const {
    const int64_t size = layout.value_stride();
    const Vector spread = rotated(head, size);
    const auto [least, most] = std::ranges::minmax(spread);
    const double highest = levels() / 2.0 - 1;
    const double step = (-least >= most ? least : most) / -(highest + 1);
    for (int64_t i = 0; i < layout.code_row_bytes(); ++i) byte_of(i) = {};
    for (int64_t i = 0; i < size && std::isnormal(step); ++i) {
      const auto code = static_cast<int>(std::min(std::nearbyint(spread[i] / step), highest));
      byte_of(i) |= static_cast<std::byte>((code & (levels() - 1)) << shift_of(i));
    }
    store_double(DType::float32, page + layout.scale_offset(position), 0, step / static_cast<double>(size & -size));
  }

  Vector read() const {
    const double scale = load_double(DType::float32, page + layout.scale_offset(position), 0);
    Vector spread(layout.value_stride());
    for (int64_t i = 0; i < std::ssize(spread); ++i) {
      const int code = std::to_integer<int>(byte_of(i) >> shift_of(i)) % levels();
      spread[i] = (code < levels() / 2 ? code : code - levels()) * scale;
    }
    return rotated(spread, layout.value_stride());
  }
};

std::pair<CodedRow, CodedRow> coded_rows(const KvLayout& layout, KvHead stored, int64_t position) {
  return {{layout, stored.keys, position % kPagePositions, &KvLayout::key_code_offset},
          {layout, stored.values, position % kPagePositions, &KvLayout::value_code_offset}};
}

void write_to_cache(const CachedAttention& op, const Call& call, int64_t row, int64_t head) {
  const KvLayout& layout = cache_of(call, row).layout().of_layer(op.layer);
  const int64_t position = call.inputs[CachedAttention::kPositions].integer(row);
  const KvHead stored = cache_of(call, row).head(position / kPagePositions, op.layer, head);
  const KeyAndValue fresh = from_inputs(op.heads, call, row, head);
  if (layout.code_bits != 0) {
    const auto [key, value] = coded_rows(layout, stored, position);
    key.write(fresh.key);
    return value.write(fresh.value);
  }
  const double limit = layout.dtype == DType::float16 ? kLargestHalf : kInfinity;
  for (int64_t i = 0; i < op.heads.size; ++i) {
    store_double(layout.dtype, stored.keys, layout.key_index(position % kPagePositions, i),
                 std::clamp(fresh.key[i], -limit, limit));
    store_double(layout.dtype, stored.values, layout.value_index(position % kPagePositions, i),
                 std::clamp(fresh.value[i], -limit, limit));
  }
}

std::vector<KeyAndValue> visible_in_cache(const CachedAttention& op, const Call& call, int64_t row, int64_t head) {
  const KvLayout& layout = cache_of(call, row).layout().of_layer(op.layer);
  const int64_t next = call.inputs[CachedAttention::kPositions].integer(row) + 1;
  const Input* ends = call.optional(CachedAttention::kEnds);
  const int64_t end = ends != nullptr ? ends->integer(row) : next;
  std::vector<KeyAndValue> visible;
  for (int64_t position = op.window > 0 ? std::max<int64_t>(next - op.window, 0) : 0; position < end; ++position) {
    const KvHead stored = cache_of(call, row).head(position / kPagePositions, op.layer, head);
    if (layout.code_bits != 0) {
      const auto [key, value] = coded_rows(layout, stored, position);
      visible.push_back({key.read(), value.read()});
      continue;
    }
    KeyAndValue& entry = visible.emplace_back();
    for (int64_t i = 0; i < op.heads.size; ++i) {
      entry.key.push_back(load_double(layout.dtype, stored.keys, layout.key_index(position % kPagePositions, i)));
      entry.value.push_back(load_double(layout.dtype, stored.values, layout.value_index(position % kPagePositions, i)));
    }
  }
  return visible;
}

std::vector<KeyAndValue> visible_in_batch(const Attention& op, const Call& call, int64_t row, int64_t head) {
  const int64_t length = call.inputs[Attention::kKeys].shape[1];
  const Input* mask = call.optional(Attention::kKeyMask);
  const int64_t entry = row / call.inputs[Attention::kQueries].shape[1];
  const int64_t position = row % call.inputs[Attention::kQueries].shape[1];
  std::vector<KeyAndValue> visible;
  for (int64_t other = entry * length; other < (entry + 1) * length; ++other) {
    if (const int64_t key = other - entry * length; key < position - op.behind || key > position + op.ahead) continue;
    if (mask == nullptr || mask->integer(other) != 0) visible.push_back(from_inputs(op.heads, call, other, head));
  }
  return visible;
}

Vector biases_of(const Call& call, int64_t row, int64_t head, size_t keys) {
  Vector biases(keys);
  if (const Input* bias = call.optional(Attention::kBias)) {
    const int64_t length = call.inputs[Attention::kQueries].shape[1];
    const int64_t first = offset_of({row / length, head, row % length}, broadcast_strides(bias->shape, 4));
    for (int64_t key = 0; key < std::ssize(biases); ++key) biases[key] = bias->real(first + key);
  }
  return biases;
}

Vector distance_biases(const Call& call, int64_t head, size_t keys) {
  Vector biases(keys);
  if (const Input* table = call.optional(CachedAttention::kBiases)) {
    const int64_t first = (head + 1) * table->shape[1] - std::ssize(biases);
    for (int64_t key = 0; key < std::ssize(biases); ++key) biases[key] = table->real(first + key);
  }
  return biases;
}

Vector attend(const AttentionHeads& heads, const Vector& query, const std::vector<KeyAndValue>& visible,
              const Vector& biases, double sink) {
  Vector scores;
  double largest = sink;
  for (const KeyAndValue& entry : visible) {
    double score = 0;
    for (int64_t i = 0; i < heads.size; ++i) score += query[i] * entry.key[i] * heads.scale;
    scores.push_back(heads.softcap != 0 ? heads.softcap * std::tanh(score / heads.softcap) : score);
    scores.back() += biases[scores.size() - 1];
    largest = std::max(largest, scores.back());
  }
  if (std::ranges::count(scores, -kInfinity) == std::ssize(scores)) return Vector(heads.size);
  double total = std::exp(sink - largest);
  for (const double score : scores) total += std::exp(score - largest);
  Vector result(heads.size);
  for (size_t key = 0; key < visible.size(); ++key) {
    const double share = std::exp(scores[key] - largest) / total;
    for (int64_t i = 0; i < heads.size; ++i) result[i] += share * visible[key].value[i];
  }
  return result;
}

// `visible_to` gives the keys that a row sees of a key head.
void attend_each(const AttentionHeads& heads, int64_t key_heads, const Call& call, const Input* sinks,
                 FunctionRef<std::vector<KeyAndValue>(int64_t row, int64_t key_head)> visible_to,
                 FunctionRef<Vector(int64_t row, int64_t head, size_t keys)> biases_for) {
  const Output& y = call.outputs[0];
  const int64_t rows = y.size / y.shape.back();
  const int64_t sharing = y.shape.back() / heads.size / key_heads;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t key_head = 0; key_head < key_heads; ++key_head) {
      const std::vector<KeyAndValue> visible = visible_to(row, key_head);
      for (int64_t head = key_head * sharing; head < (key_head + 1) * sharing; ++head) {
        const Vector query = turned(heads, call, row, head_of(call.inputs[Attention::kQueries], row, head, heads.size));
        const Vector result = attend(heads, query, visible, biases_for(row, head, visible.size()),
                                     sinks != nullptr ? sinks->real(head) : -kInfinity);
        for (int64_t i = 0; i < heads.size; ++i) y.set_real(row * y.shape.back() + head * heads.size + i, result[i]);
      }
    }
  }
}

int64_t key_heads_in(const Call& call, const AttentionHeads& heads) {
  return call.inputs[Attention::kKeys].shape.back() / heads.size;
}

}  // namespace

void run(const Attention& op, const Call& call) {
  attend_each(
      op.heads, key_heads_in(call, op.heads), call, nullptr,
      [&](int64_t row, int64_t key_head) { return visible_in_batch(op, call, row, key_head); },
      [&](int64_t row, int64_t head, size_t keys) { return biases_of(call, row, head, keys); });
}

void run(const CachedAttention& op, const Call& call) {
  const bool stores = op.shared_key_heads == 0;
  const int64_t key_heads = stores ? key_heads_in(call, op.heads) : op.shared_key_heads;
  for (int64_t row = 0; stores && row < call.inputs[Attention::kQueries].shape[0]; ++row) {
    for (int64_t key_head = 0; key_head < key_heads; ++key_head) write_to_cache(op, call, row, key_head);
  }
  attend_each(
      op.heads, key_heads, call, call.optional(CachedAttention::kSinks),
      [&](int64_t row, int64_t key_head) { return visible_in_cache(op, call, row, key_head); },
      [&](int64_t /*row*/, int64_t head, size_t keys) { return distance_biases(call, head, keys); });
}

}  // namespace nybble::reference
