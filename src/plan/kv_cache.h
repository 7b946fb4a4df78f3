// What a model keeps of one sequence: keys and values, in pages that are added as it grows, and recurrent states.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "nybble/options.h"
#include "plan/plan.h"

namespace nybble {

// A page holds these many positions of every layer of one kind.
constexpr int64_t kPagePositions = 256;

// One head's keys are tiles of [head size][kKeyTile], so that vector lanes are positions. Its values are
// [position][head size, filled up to a multiple of kValueWidth].
constexpr int64_t kKeyTile = 64;
constexpr int64_t kValueWidth = 16;

// A coded head is filled up with zeros to the same multiple, and rotated: each block of the largest power of two that
// divides its length gets a Walsh-Hadamard transform, which spreads its few large elements over all the codes. The
// codes are signed, and the element that is largest in size gets the lowest. Codes times their scale, transformed
// again, are the head.
//
// A row of 8-bit codes has a byte for each. At 4 bits, byte i has code i and, in its high nibble, code i + the row's
// bytes. Keys are tiles of [bytes / 2][kKeyTile][2], and values are [position / 2][bytes][2], so that a vector lane
// holds two steps of either product. A float scale for each of the page's positions follows both.

// A recurrent head's matrix is strips of [K][kStateStrip] floats, each of which stays in the level-1 cache.
constexpr int64_t kStateStrip = 32;
// Of recurrent states, the most that a sequence keeps to go back to.
constexpr int64_t kMostSnapshots = 8;

// From the shapes of the steps' inputs.
int64_t short_conv_state_floats(const Shape& filters);
int64_t recurrence_state_floats(const Shape& keys, const Shape& values);

// Layers of one kind: they keep the same state, and so share pages.
struct KvLayout {
  int64_t layers = 0;
  int64_t heads = 0;
  int64_t head_size = 0;
  DType dtype = DType::float32;  // Or float16.
  int64_t window = 0;            // Unless 0, a position sees only so many, and the pages behind them are freed.
  bool is_on_device = false;     // Its pages come from a KvStore.
  // Unless 0, there are no keys and values. Each layer has this many floats, and a sequence has one page of them.
  int64_t state_floats = 0;
  int code_bits = 0;  // Unless 0, keys and values are codes of 8 or 4 bits, and not of `dtype`. Only on the host.
  // An encoder or a prediction head writes them, in a cache of their own.
  bool is_of_companion = false;

  // Of a step that keeps a state. Keys and values are fp16 if the precision is low, or is normal and `is_quantized`.
  static KvLayout of_step(const Step& step, Precision precision, bool is_quantized);
  bool operator==(const KvLayout&) const = default;

  bool is_recurrent() const { return state_floats != 0; }
  int64_t element_bytes() const { return static_cast<int64_t>(size_of(dtype)); }
  int64_t value_stride() const { return (head_size + kValueWidth - 1) / kValueWidth * kValueWidth; }
  // In elements from the start of a head's keys, and of its values.
  int64_t key_index(int64_t position, int64_t element) const {
    return (position / kKeyTile * head_size + element) * kKeyTile + position % kKeyTile;
  }
  int64_t value_index(int64_t position, int64_t element) const { return position * value_stride() + element; }

  int64_t code_row_bytes() const {
    return (value_stride() * code_bits / 8 + kValueWidth - 1) / kValueWidth * kValueWidth;
  }
  // In bytes from the start of a coded head's keys, and of its values.
  int64_t key_code_offset(int64_t position, int64_t byte) const {
    return (position / kKeyTile * code_row_bytes() + byte / 2 * 2) * kKeyTile + position % kKeyTile * 2 + byte % 2;
  }
  int64_t value_code_offset(int64_t position, int64_t byte) const {
    return (position / 2 * code_row_bytes() + byte) * 2 + position % 2;
  }
  int64_t scale_offset(int64_t position) const { return kPagePositions * code_row_bytes() + position * 4; }

  // Of one head's keys, and with its values, for a multiple of kKeyTile positions.
  int64_t key_bytes(int64_t positions) const {
    return positions * (code_bits != 0 ? code_row_bytes() + 4 : head_size * element_bytes());
  }
  int64_t head_bytes(int64_t positions) const {
    return key_bytes(positions) +
           (code_bits != 0 ? key_bytes(positions) : positions * value_stride() * element_bytes());
  }
  int64_t layer_page_bytes() const { return heads * head_bytes(kPagePositions) + state_floats * element_bytes(); }
  int64_t page_bytes() const { return layers * layer_page_bytes(); }

  // The first page that a token at this position reads.
  int64_t first_page_seen(int64_t position) const {
    return window > 0 && position >= window ? (position + 1 - window) / kPagePositions : 0;
  }
};

// The state that a model's layers declare.
struct CacheLayout {
  struct Place {
    size_t kind = 0;
    int64_t index = 0;  // Among the layers of that kind.
  };

  std::vector<KvLayout> kinds;
  std::vector<Place> layers;
  int64_t snapshots = kMostSnapshots;
  int64_t companion_positions = 0;  // That a sequence's encoding or prediction head is taken to have.

  static std::shared_ptr<const CacheLayout> uniform(const KvLayout& kind);
  static CacheLayout of_program(const Program& program, FunctionRef<KvLayout(const Step&)> state_of);
  void declare(int64_t layer, KvLayout state);
  const KvLayout& of_layer(int64_t layer) const { return kinds[layers[layer].kind]; }

  // Of a page of every kind that has keys and values, and of every other.
  int64_t page_bytes() const;
  int64_t state_bytes() const;
  // The most that a sequence of this length holds, if it is read `chunk` tokens at a time.
  int64_t bytes_for(int64_t positions, int64_t chunk) const;
};

// A page of each kind: either of the same positions' keys and values, or of recurrent states. The others are null, and
// so is that of a window once it is freed.
using PageSet = std::vector<std::shared_ptr<void>>;

struct KvHead {
  std::byte* keys = nullptr;
  std::byte* values = nullptr;
};

// Where pages live when that is not the host's memory. Any thread may use it.
class KvStore {
 public:
  virtual ~KvStore() = default;
  // It has the contents of `original`, unless that is null. What the pointer points to is the store's affair.
  virtual std::shared_ptr<void> new_page(size_t kind, const void* original) = 0;
};

// A copy shares the pages, until `prepare_to_write` gives one of the two its own.
class KvCache {
 public:
  // The store must outlive any call of `prepare_to_write`.
  explicit KvCache(std::shared_ptr<const CacheLayout> layout, KvStore* store = nullptr)
      : layout_(std::move(layout)), store_(store), state_(layout_->kinds.size()) {}

  const CacheLayout& layout() const { return *layout_; }

  // Must come before a run that writes positions [first, end). It frees what the windows have passed.
  void prepare_to_write(int64_t first, int64_t end);
  // The same for a companion graph's run, which writes up to this many.
  void prepare_for_companion(int64_t positions);
  // Frees the pages that the first `positions` do not need.
  void truncate(int64_t positions);
  // The latest position, up to this one, whose windows are still here, so that reading can go on from it.
  int64_t last_resumable(int64_t position) const;

  std::span<const PageSet> pages() const { return pages_; }
  // Shares those of another cache of the same model.
  void add_pages(PageSet pages) { pages_.push_back(std::move(pages)); }

  // A run changes it in place. One that starts at position 0 does not read it.
  const PageSet& state() const { return state_; }
  void set_state(PageSet state) { state_ = std::move(state); }

  // These two are only of a layer on the host.
  float* state_of(int64_t layer) const {
    const auto [kind, index] = layout_->layers[layer];
    return static_cast<float*>(state_[kind].get()) + index * layout_->kinds[kind].state_floats;
  }
  KvHead head(int64_t page, int64_t layer, int64_t head) const {
    const auto [kind, index] = layout_->layers[layer];
    const KvLayout& layout = layout_->kinds[kind];
    std::byte* const keys = static_cast<std::byte*>(pages_[page][kind].get()) +
                            (index * layout.heads + head) * layout.head_bytes(kPagePositions);
    return {keys, keys + layout.key_bytes(kPagePositions)};
  }

 private:
  void make_writable(size_t kind, int64_t kept_positions, std::shared_ptr<void>& page) const;

  std::shared_ptr<const CacheLayout> layout_;
  KvStore* store_;
  std::vector<PageSet> pages_;
  PageSet state_;
};

}  // namespace nybble
