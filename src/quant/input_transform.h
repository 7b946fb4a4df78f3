// What a layer does to the channels of its input, so that its weights suit their codes.
#pragma once

#include <algorithm>
#include <numeric>
#include <variant>
#include <vector>

#include "base/elements.h"
#include "base/error.h"

namespace nybble {

// Column k of the weights multiplies channel order[k].
struct Permutation {
  Shape order;
};

struct ChannelScales {
  std::vector<float> scales;
};

// The signs, if there are any, and then the orthonormal Walsh-Hadamard transform of each block of channels.
struct Hadamard {
  int64_t block = 1;
  std::vector<float> signs = {};
};

// ir/plain_transform.h gives each of these two as an ordinary operation, which every backend runs. A
// Hadamard transform is two small products; see import/blocks/layers.h.
using InputTransform = std::variant<Permutation, ChannelScales>;

// GPTQ's g_idx names each weight's group. Sorting the depth by it, in the codes and the activations alike, makes groups
// runs. Empty if they are runs already.
inline Shape order_by_group(const Tensor& group_index, int64_t depth, int64_t group) {
  const std::vector<int64_t> groups = to_vector<int64_t>(group_index);
  if (std::ssize(groups) < depth) fail("its g_idx has {} entries, but K is {}.", groups.size(), depth);
  Shape order(depth);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int64_t k) { return groups[k]; });
  for (int64_t k = 0; k < depth; ++k) {
    if (groups[order[k]] != k / group)
      fail("its g_idx does not give each group {} weights, which is not supported.", group);
  }
  return std::ranges::is_sorted(order) ? Shape() : order;
}

}  // namespace nybble
