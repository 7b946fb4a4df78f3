#include "cpu/kernels/tiling.h"

#include <algorithm>

#include "base/cpu_features.h"
#include "cpu/kernels/launch.h"

namespace nybble::cpu {
namespace {

// Beyond this, more rows save nothing on a panel and only make the sums between slabs outgrow the level-1 cache.
constexpr int64_t kMostRows = 128;
// A few rows wait for memory rather than arithmetic, and another core is worth asking to fetch this much.
constexpr int64_t kLeastShareBytes = 64 << 10;

}  // namespace

Tiling::Tiling(const Sizes& sizes, int threads, int block_rows) : rows_(sizes.rows), panels_(sizes.panels) {
  const double cycles = static_cast<double>(rows_) * static_cast<double>(panels_ * sizes.cycles);
  const double most_tasks = threads == 1 ? 1 : static_cast<double>(threads * kTasksPerThread);
  const auto wanted_tasks = static_cast<int64_t>(std::clamp(cycles / kLeastTaskCycles, 1.0, most_tasks));
  const int64_t most_pieces = std::max<int64_t>(1, panels_ / sizes.least_panels);

  const int64_t cached_rows = level2_cache_bytes() / 2 / std::max<int64_t>(sizes.row_bytes, 1);
  chunks_ = divide_up(rows_, std::clamp(cached_rows, sizes.least_rows, std::max(kMostRows, sizes.least_rows)));
  const bool weights_dominate = panels_ * sizes.panel_bytes > rows_ * std::max(sizes.row_bytes, sizes.exchange_bytes);
  const int64_t wanted_shares = std::max(wanted_tasks, panels_ * sizes.panel_bytes / kLeastShareBytes);
  if (weights_dominate) shares_ = std::min<int64_t>({threads, wanted_shares, most_pieces});

  const int64_t pieces_first = weights_dominate ? most_pieces : 1;
  const int64_t most_chunks = std::max<int64_t>(1, rows_ / sizes.least_rows);
  chunks_ = std::max(chunks_, std::min(most_chunks, divide_up(wanted_tasks, pieces_first)));
  if (block_rows > 0) chunks_ = divide_up(rows_, block_rows);
  chunk_rows_ = std::min(rows_, round_up(divide_up(rows_, chunks_), sizes.tile_rows));
  chunks_ = divide_up(rows_, chunk_rows_);
  pieces_ = std::clamp<int64_t>(divide_up(wanted_tasks, shares_ * chunks_), 1, most_pieces / shares_);
}

int64_t Tiling::most_panels() const { return divide_up(panels_, shares_ * pieces_); }

Tiling::Task Tiling::operator[](int64_t task) const {
  const int64_t piece = task / (chunks_ * pieces_) * pieces_ + task % pieces_;
  const int64_t first_row = task / pieces_ % chunks_ * chunk_rows_;
  const int64_t all_pieces = shares_ * pieces_;
  return {first_row, std::min(chunk_rows_, rows_ - first_row), panels_ * piece / all_pieces,
          panels_ * (piece + 1) / all_pieces};
}

}  // namespace nybble::cpu
