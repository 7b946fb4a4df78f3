#include "runtime/device/kv_pool.h"

#include "base/byte_count.h"
#include "base/error.h"

namespace nybble::runtime {

bool KvPool::has_free_page() const {
  const std::scoped_lock lock(free_->mutex);
  return !free_->numbers.empty();
}

void KvPool::grow() {
  const int64_t bytes = (pages_ + 1) * layout_.layer_page_bytes();
  if (bytes > device_.info().largest_buffer) {
    fail(
        "one layer's KV cache would outgrow the device's largest buffer, of {}. Use fewer or shorter sequences, or "
        "--backend cpu.",
        bytes_text(device_.info().largest_buffer));
  }
  const std::unique_ptr<gpu::Queue> queue = device_.make_queue(false);
  for (gpu::Region& layer : layers_) {
    if (layer.bytes == bytes) continue;  // From a try that failed further on.
    gpu::Region larger = gpu::Region::whole(device_.allocate(bytes));
    queue->copy(larger.part(0, layer.bytes), layer);
    queue->finish();
    layer = std::move(larger);
  }
  const std::scoped_lock lock(free_->mutex);
  free_->numbers.reserve(pages_ + 1);  // So that dropping a page never allocates.
  free_->numbers.push_back(pages_++);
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
