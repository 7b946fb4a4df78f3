// A row's tile is the number of queries that a work-group takes.
#include <algorithm>
#include <bit>

#include "gpu/recipes/attention_parts.h"
#include "gpu/recipes/families.h"
#include "plan/kv_cache.h"

namespace nybble::gpu {
namespace {

// As BLOCK in the kernel.
int64_t attention_block(int group_size) {
  return std::clamp<int64_t>(int64_t{4} * group_size, kKeyTile, kPagePositions);
}

AttentionParts portable_attention(const Request& request) {
  const DeviceInfo& device = request.device();
  return {request, {request.tile[0], int64_t{device.compute_units} * (device.is_cpu ? 2 : 4), device.is_cpu ? 16 : 64}};
}

// Reading a key costs about as much as using it for three queries. A tile over several rows of a short step may have to
// go through several sequences in turn.
double attention_cost(const Request& request) {
  const bool suits_device = request.device().is_cpu == (request.group_size == 1);
  return static_cast<double>(portable_attention(request).tiles()) * (3 + request.tile[0]) * (suits_device ? 1 : 10);
}

Recipe make_attention(const Request& request) {
  AttentionParts parts = portable_attention(request);
  std::vector<Place> buffers = parts.main_buffers();
  buffers.insert(buffers.begin(), parts.add_queries());
  parts.add_store(buffers.front());
  const auto head_fours = static_cast<uint64_t>(divide_up(heads_of(request.problem.op)->size, 4));
  const auto columns = std::min<uint64_t>(std::bit_ceil(head_fours), request.group_size);
  const Constants constants = {
      {"QUERIES", std::to_string(request.tile[0])}, {"COLUMNS", std::to_string(columns)}, {"ALTERS_SCORES", "1"}};
  return parts.finish({.source = parts.source("attention", request.group_size, constants),
                       .buffers = buffers,
                       .local_bytes = request.tile[0] * (attention_block(request.group_size) + 1) * 4 +
                                      (request.group_size + 1) * int64_t{16}});
}

constexpr auto kAttentionKernels = std::to_array<Kernel>({
    {"attention.1", any_request, attention_cost, make_attention, {1}, 64},
    {"attention.4", any_request, attention_cost, make_attention, {4}, 64},
    {"attention.8", any_request, attention_cost, make_attention, {8}, 64},
    {"attention.serial.1", any_request, attention_cost, make_attention, {1}, 1},
    {"attention.serial.4", any_request, attention_cost, make_attention, {4}, 1},
    {"attention.serial.8", any_request, attention_cost, make_attention, {8}, 1},
});

}  // namespace

std::span<const Kernel> attention_kernels() { return kAttentionKernels; }

}  // namespace nybble::gpu
