#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "gpu/device.h"
#include "plan/kv_cache.h"

namespace nybble::runtime {

// One kind's pages of all of a model's KV caches, in one buffer for each layer. A page is a number in every one of
// them. It is for one thread at a time, though any may ask for its size or drop a page.
class KvPool {
 public:
  // The device must outlive it. The model's forecast of its memory counts `forecast_pages`.
  KvPool(const gpu::Device& device, const KvLayout& layout, int64_t forecast_pages)
      : device_(device), layout_(layout), forecast_pages_(forecast_pages), layers_(layout.layers) {}

  const KvLayout& layout() const { return layout_; }
  const gpu::Region& layer(int64_t index) const { return layers_.at(index); }
  int64_t bytes() const { return pages_ * layout_.page_bytes(); }

  bool has_free_page() const;
  // Moves each layer to a larger buffer: by one page, or as far towards twice the size as `spare_bytes` allow, so that
  // all the copies together are linear in the length. Throws a DeviceError if there is no room for one page more.
  void grow(int64_t spare_bytes);
  // There must be a free one.
  std::shared_ptr<void> take_page(const void* original);

  // No kernel reads a page that was freed, so any number will do for one.
  static int32_t number_of(const void* page) { return page != nullptr ? *static_cast<const int32_t*>(page) : 0; }

 private:
  // It lives as long as any page.
  struct FreePages {
    std::mutex mutex;
    std::vector<int32_t> numbers;
  };

  void resize(int64_t pages);

  const gpu::Device& device_;
  KvLayout layout_;
  int64_t forecast_pages_;
  std::vector<gpu::Region> layers_;
  std::atomic<int32_t> pages_ = 0;
  std::shared_ptr<FreePages> free_ = std::make_shared<FreePages>();
};

}  // namespace nybble::runtime
