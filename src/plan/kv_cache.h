// The keys and values of one sequence, in pages that are added as it grows.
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

// Layers of one kind: they keep the same state, and so share pages.
struct KvLayout {
  int64_t layers = 0;
  int64_t heads = 0;
  int64_t head_size = 0;
  DType dtype = DType::float32;  // Or float16.
  int64_t window = 0;            // Unless 0, a position sees only so many, and the pages behind them are freed.
  bool is_on_device = false;     // Its pages come from a KvStore.

  // Of the layer that this step is. Its elements are fp16 if the precision is low, or is normal and `is_quantized`.
  static KvLayout of_step(const Step& cached_attention, Precision precision, bool is_quantized);
  bool operator==(const KvLayout&) const = default;

  int64_t element_bytes() const { return static_cast<int64_t>(size_of(dtype)); }
  int64_t value_stride() const { return (head_size + kValueWidth - 1) / kValueWidth * kValueWidth; }
  // In elements from the start of a head's keys, and of its values.
  int64_t key_index(int64_t position, int64_t element) const {
    return (position / kKeyTile * head_size + element) * kKeyTile + position % kKeyTile;
  }
  int64_t value_index(int64_t position, int64_t element) const { return position * value_stride() + element; }

  // Of one head's keys and values, for a multiple of kKeyTile positions.
  int64_t head_bytes(int64_t positions) const { return positions * (head_size + value_stride()) * element_bytes(); }
  int64_t layer_page_bytes() const { return heads * head_bytes(kPagePositions); }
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

  static std::shared_ptr<const CacheLayout> uniform(const KvLayout& kind);
  void declare(int64_t layer, KvLayout state);
  const KvLayout& of_layer(int64_t layer) const { return kinds[layers[layer].kind]; }

  // Of a page of every kind.
  int64_t page_bytes() const;
  // The most that a sequence of this length holds, if it is read `chunk` tokens at a time.
  int64_t bytes_for(int64_t positions, int64_t chunk) const;
};

// The same positions' page of each kind. That of a window is null once it is freed.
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
      : layout_(std::move(layout)), store_(store) {}

  const CacheLayout& layout() const { return *layout_; }

  // Must come before a run that writes positions [first, end). It frees what the windows have passed.
  void prepare_to_write(int64_t first, int64_t end);
  // Frees the pages that the first `positions` do not need.
  void truncate(int64_t positions);
  // The latest position, up to this one, whose windows are still here, so that reading can go on from it.
  int64_t last_resumable(int64_t position) const;

  std::span<const PageSet> pages() const { return pages_; }
  // Shares those of another cache of the same model.
  void add_pages(PageSet pages) { pages_.push_back(std::move(pages)); }

  // Only of a layer on the host.
  KvHead head(int64_t page, int64_t layer, int64_t head) const {
    const auto [kind, index] = layout_->layers[layer];
    const KvLayout& layout = layout_->kinds[kind];
    std::byte* const keys = static_cast<std::byte*>(pages_[page][kind].get()) +
                            (index * layout.heads + head) * layout.head_bytes(kPagePositions);
    return {keys, keys + kPagePositions * layout.head_size * layout.element_bytes()};
  }

 private:
  void make_writable(size_t kind, int64_t kept_positions, std::shared_ptr<void>& page) const;

  std::shared_ptr<const CacheLayout> layout_;
  KvStore* store_;
  std::vector<PageSet> pages_;
};

}  // namespace nybble
