// What the recipes for attention share: the launches before and after the main one, and its buffers.
#pragma once

#include "gpu/kernels/attention_params.h"
#include "gpu/recipes/common.h"

namespace nybble::gpu {

// How a kernel divides the work.
struct AttentionTiling {
  int64_t queries;        // That a work-group takes, of one key head.
  int64_t wanted_groups;  // If there would be fewer, several share each query's positions.
  int64_t most_splits;
};

class AttentionParts {
 public:
  // The request must outlive it.
  AttentionParts(const Request& request, const AttentionTiling& tiling);

  // Of the keys and values that the main kernel reads.
  static DType page_type(const Problem& problem);

  const AttentionParams& params() const { return params_; }
  int64_t groups() const { return tiles_ * params_.splits; }
  int64_t tiles() const { return tiles_; }
  Source source(std::string kernel, int group_size, Constants constants) const;

  // q, k, v, cosines and sines.
  static std::vector<Place> inputs();
  // The pages, the mask, sinks, ends, biases, ROW_PLACES, y and the partials.
  std::vector<Place> main_buffers() const;

  // It also turns the queries, if they have a place.
  void add_store(const Place& queries = {});
  Place add_queries();
  // Adds the main dispatch, and the one that joins its splits.
  Recipe finish(Dispatch main);

 private:
  bool is_cached() const { return std::holds_alternative<CachedAttention>(request_.problem.op); }
  int64_t head_fours() const { return divide_up(heads_of(request_.problem.op)->size, 4); }
  int64_t query_count() const { return int64_t{params_.rows} * params_.query_heads; }
  Place cached_input(size_t index) const { return is_cached() ? Place::input(index) : Place(); }
  Place mask() const { return is_cached() ? Place() : Place::input(Attention::kKeyMask); }
  std::vector<Place> row_places() const;

  const Request& request_;
  AttentionParams params_;
  int64_t tiles_;
  Recipe recipe_;
  Place pages_;
  Place partials_;
};

}  // namespace nybble::gpu
