#include "runtime/output_recycler.h"

#include <algorithm>
#include <utility>

#include "base/memory.h"
#include "base/shape.h"

namespace nybble::runtime {

Tensor OutputRecycler::make(DType dtype, const Shape& shape) {
  constexpr size_t kSmallestRecycled = 32 << 10;
  const size_t bytes = element_count(shape) * size_of(dtype);
  if (bytes < kSmallestRecycled) return Tensor::zeros(dtype, shape);

  auto* place = std::ranges::find_if(blocks_, [](const auto& block) { return block && !block->is_lent; });
  if (place == blocks_.end()) place = &blocks_[std::exchange(oldest_, 1 - oldest_)];
  std::shared_ptr<Block>& block = *place;
  if (!block || block->is_lent || block->bytes < bytes || block->bytes > bytes + bytes / 4) {
    // First, so that no idle block adds to the peak.
    for (std::shared_ptr<Block>& other : blocks_) {
      if (other && !other->is_lent) other.reset();
    }
    auto fresh = std::make_shared<Block>();
    fresh->memory = allocate(bytes);
    fresh->bytes = bytes;
    block = std::move(fresh);
  }
  block->is_lent = true;
  const std::shared_ptr<const void> loan(block.get(), [block](const void*) { block->is_lent = false; });
  return Tensor::borrow(dtype, shape, static_cast<void*>(block->memory.get()), loan);
}

}  // namespace nybble::runtime
