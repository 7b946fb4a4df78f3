#pragma once

#include <array>
#include <atomic>
#include <memory>

#include "nybble/tensor.h"

namespace nybble::runtime {

// Makes the tensors that runs give for one output. Fresh pages cost more to fault in than most steps take to fill them,
// so the memory of a tensor that its holders have let go of, on any thread, serves again.
class OutputRecycler {
 public:
  // Its contents are left over.
  Tensor make(DType dtype, const Shape& shape);

 private:
  struct Block {
    std::shared_ptr<std::byte> memory;
    size_t bytes = 0;
    std::atomic<bool> is_lent = false;
  };

  // A caller usually holds the last run's output until the next run returns.
  std::array<std::shared_ptr<Block>, 2> blocks_;
  size_t oldest_ = 0;
};

}  // namespace nybble::runtime
