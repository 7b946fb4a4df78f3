#include "plan/kv_cache.h"

#include <cstring>

#include "base/memory.h"
#include "base/shape.h"

namespace nybble {

int64_t KvLayout::bytes_for(int64_t positions) const { return divide_up(positions, kPagePositions) * page_bytes(); }

std::shared_ptr<void> KvCache::new_page(const void* original) const {
  if (store_ != nullptr) return store_->new_page(original);
  const std::shared_ptr<std::byte> page = allocate(layout_.page_bytes());
  if (original != nullptr) std::memcpy(page.get(), original, layout_.page_bytes());
  return page;
}

void KvCache::prepare_to_write(int64_t first, int64_t end) {
  const int64_t pages = divide_up(end, kPagePositions);
  while (std::ssize(pages_) < pages) pages_.push_back(new_page(nullptr));
  for (int64_t page = first / kPagePositions; page < pages; ++page) {
    if (pages_[page].use_count() == 1) {
      // A fork on another thread may only just have let go of the page. Dropping a reference puts its reads before our
      // writes, as a fence would, but in a way that ThreadSanitizer can follow.
      std::shared_ptr<void>(pages_[page]).reset();
      continue;
    }
    pages_[page] = new_page(pages_[page].get());
  }
}

void KvCache::truncate(int64_t positions) {
  if (const int64_t pages = divide_up(positions, kPagePositions); pages < std::ssize(pages_)) pages_.resize(pages);
}

}  // namespace nybble
