// The keys and values of one sequence, in pages that are added as it grows.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "nybble/dtype.h"

namespace nybble {

// A page holds these many positions of every layer.
constexpr int64_t kPagePositions = 256;

// One head's keys are tiles of [head size][kKeyTile], so that vector lanes are positions. Its values are
// [position][head size, filled up to a multiple of kValueWidth].
constexpr int64_t kKeyTile = 64;
constexpr int64_t kValueWidth = 16;

struct KvLayout {
  int64_t layers = 0;
  int64_t heads = 0;
  int64_t head_size = 0;
  DType dtype = DType::float32;  // Or float16.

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
  int64_t bytes_for(int64_t positions) const;
};

struct KvHead {
  std::byte* keys = nullptr;
  std::byte* values = nullptr;
};

// Where pages live when that is not the host's memory. Any thread may use it.
class KvStore {
 public:
  virtual ~KvStore() = default;
  // It has the contents of `original`, unless that is null. What the pointer points to is the store's affair.
  virtual std::shared_ptr<void> new_page(const void* original) = 0;
};

// A copy shares the pages, until `prepare_to_write` gives one of the two its own.
class KvCache {
 public:
  // The store must outlive any call of `prepare_to_write`.
  explicit KvCache(const KvLayout& layout, KvStore* store = nullptr) : layout_(layout), store_(store) {}

  const KvLayout& layout() const { return layout_; }

  // Must come before a run that writes positions [first, end).
  void prepare_to_write(int64_t first, int64_t end);
  // Frees the pages that the first `positions` do not need.
  void truncate(int64_t positions);

  std::span<const std::shared_ptr<void>> pages() const { return pages_; }
  // Shares one of another cache of the same model.
  void add_page(std::shared_ptr<void> page) { pages_.push_back(std::move(page)); }

  // Only without a store.
  KvHead head(int64_t page, int64_t layer, int64_t head) const {
    std::byte* const keys = static_cast<std::byte*>(pages_[page].get()) +
                            (layer * layout_.heads + head) * layout_.head_bytes(kPagePositions);
    return {keys, keys + kPagePositions * layout_.head_size * layout_.element_bytes()};
  }

 private:
  std::shared_ptr<void> new_page(const void* original) const;

  KvLayout layout_;
  KvStore* store_;
  std::vector<std::shared_ptr<void>> pages_;
};

}  // namespace nybble
