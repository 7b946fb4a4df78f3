#pragma once

#include <cstdint>

namespace nybble::cpu {

// Cuts a product of rows by panels into tasks. A task keeps its rows in the level-2 cache while it goes through its
// panels. Neighbouring tasks go to one thread, so their order decides what the threads split: rows when the weights
// are small, and panels when they are large, so that each is fetched from memory once.
class Tiling {
 public:
  struct Sizes {
    int64_t rows = 0;
    int64_t panels = 0;
    int64_t row_bytes = 0;  // That a row keeps in the cache.
    int64_t panel_bytes = 0;
    int64_t cycles = 0;      // For one row and one panel.
    int64_t tile_rows = 1;   // That the micro-kernel takes at once.
    int64_t least_rows = 1;  // That make it worth preparing a panel, or rows, for a task.
    int64_t least_panels = 1;
    // What a row costs in traffic between cores if threads split the panels, in bytes of weights that all only read.
    int64_t exchange_bytes = 0;
  };

  struct Task {
    int64_t first_row;
    int64_t rows;
    int64_t first_panel;
    int64_t end_panel;
  };

  // Unless it is 0, `block_rows` overrules the estimate of how many rows a task should have.
  Tiling(const Sizes& sizes, int threads, int block_rows = 0);

  int64_t tasks() const { return shares_ * chunks_ * pieces_; }
  bool gives_rows_to_one_task() const { return shares_ * pieces_ == 1; }
  int64_t most_rows() const { return chunk_rows_; }
  int64_t most_panels() const;
  Task operator[](int64_t task) const;

 private:
  int64_t rows_;
  int64_t panels_;
  int64_t chunk_rows_ = 1;
  // From the outermost: shares of the panels, chunks of the rows, and pieces of a share.
  int64_t shares_ = 1;
  int64_t chunks_ = 1;
  int64_t pieces_ = 1;
};

}  // namespace nybble::cpu
