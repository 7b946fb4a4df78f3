#include "plan/chain.h"

#include <algorithm>

namespace nybble {

std::optional<Step> chain_of(std::span<const Step> layers) {
  const auto is_layer = [&](const Step& step) {
    return std::holds_alternative<Conv>(step.op) && step.backend == layers.front().backend;
  };
  if (layers.size() < 2 || layers.size() > kLongestChain || !std::ranges::all_of(layers, is_layer)) return std::nullopt;
  const Use& output = layers.back().writes[0];
  for (size_t index = 1; index < layers.size(); ++index) {
    const Step& earlier = layers[index - 1];
    // The last starts to write while the others still read.
    if (earlier.writes[0] != layers[index].reads[Conv::kX] ||
        std::ranges::count(earlier.reads, output.buffer, &Use::buffer) != 0)
      return std::nullopt;
  }
  Step chain = {.name = layers.front().name,
                .backend = layers.front().backend,
                .op = ConvChain{},
                .writes = {output},
                .layers = {layers.begin(), layers.end()}};
  for (const Step& layer : layers) {
    const size_t first = chain.reads.size();
    chain.reads.insert(chain.reads.end(), layer.reads.begin(), layer.reads.end());
    chain.reads.resize(first + Conv::kInputCount);
    if (first > 0) chain.reads[first + Conv::kX] = {};
  }
  return chain;
}

}  // namespace nybble
