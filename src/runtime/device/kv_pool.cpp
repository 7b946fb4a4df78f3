#include "runtime/device/kv_pool.h"

#include <algorithm>

#include "base/byte_count.h"
#include "base/error.h"

namespace nybble::runtime {

bool KvPool::has_free_page() const {
  const std::scoped_lock lock(free_->mutex);
  return !free_->numbers.empty();
}

void KvPool::grow(int64_t spare_bytes) {
  const int64_t pages = pages_;
  const int64_t most_pages = device_.info().largest_buffer / layout_.layer_page_bytes();
  if (pages >= most_pages) {
    fail(
        "one layer's KV cache would outgrow the device's largest buffer, of {}. Use fewer or shorter sequences, or "
        "--backend cpu.",
        bytes_text(device_.info().largest_buffer));
  }
  // One sequence never makes it larger than was forecast.
  const int64_t limit = pages < forecast_pages_ ? std::min(forecast_pages_, most_pages) : most_pages;
  const int64_t wanted = std::min({2 * pages, pages + spare_bytes / layout_.page_bytes(), limit});
  try {
    if (wanted > pages + 1) return resize(wanted);
  } catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch): one page may still fit.
  }
  resize(pages + 1);
}

void KvPool::resize(int64_t pages) {
  const int64_t bytes = pages * layout_.layer_page_bytes();
  const int64_t used_bytes = pages_ * layout_.layer_page_bytes();
  const std::unique_ptr<gpu::Queue> queue = device_.make_queue(false);
  for (gpu::Region& layer : layers_) {
    if (layer.bytes == bytes) continue;  // From a try that failed further on.
    gpu::Region resized = gpu::Region::whole(device_.allocate(bytes));
    queue->copy(resized.part(0, used_bytes), layer.part(0, used_bytes));
    queue->finish();
    layer = std::move(resized);
  }
  const std::scoped_lock lock(free_->mutex);
  free_->numbers.reserve(pages);  // So that dropping a page never allocates.
  for (auto number = static_cast<int32_t>(pages); number > pages_;) free_->numbers.push_back(--number);
  pages_ = static_cast<int32_t>(pages);
}

std::shared_ptr<void> KvPool::take_page(const void* original) {
  struct Page {
    int32_t number = -1;
    std::shared_ptr<FreePages> free;

    ~Page() {
      const std::scoped_lock lock(free->mutex);
      free->numbers.push_back(number);
    }
  };
  const auto page = std::make_shared<Page>();
  page->free = free_;
  {
    const std::scoped_lock lock(free_->mutex);
    page->number = free_->numbers.back();
    free_->numbers.pop_back();
  }
  if (original != nullptr) {
    const int64_t bytes = layout_.layer_page_bytes();
    const std::unique_ptr<gpu::Queue> queue = device_.make_queue(false);
    for (const gpu::Region& layer : layers_)
      queue->copy(layer.part(page->number * bytes, bytes), layer.part(number_of(original) * bytes, bytes));
    queue->finish();
  }
  return {page, &page->number};
}

}  // namespace nybble::runtime
