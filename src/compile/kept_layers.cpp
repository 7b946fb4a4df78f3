#include "compile/kept_layers.h"

#include <algorithm>
#include <regex>

#include "base/error.h"

namespace nybble {
namespace {

std::regex compile_keep_pattern(const std::string& pattern) {
  try {
    return std::regex(pattern);
  } catch (const std::regex_error&) {
    fail("--keep '{}' is not a regular expression. Give one such as 'lm_head|layers\\.0\\.'.", printable(pattern));
  }
}

bool name_matches(std::string_view name, const std::regex& pattern) {
  constexpr size_t kLongestMatched = 1024;  // The matcher recurses on each character.
  name = name.substr(0, kLongestMatched);
  return std::regex_search(name.begin(), name.end(), pattern);
}

// Gives whether any layer matches.
bool add_matching_layers(const Graph& graph, const std::regex& pattern, std::set<MatrixKey>& matrices) {
  bool any_matches = false;
  for (const Node& node : graph.nodes) {
    for (const Graph& branch : node.branches) any_matches |= add_matching_layers(branch, pattern, matrices);
    const Weights* weights = graph.weights_of(node);
    if (weights == nullptr) continue;
    const auto is_named = [&](const Weights& matrix) {
      return matrix.origin && name_matches(matrix.origin->tensor->name, pattern);
    };
    // A layer's experts are packed alike, so one keeps them all.
    if (!name_matches(node.name, pattern) && std::ranges::none_of(weights->matrices(), is_named)) continue;
    for (const Weights& matrix : weights->matrices()) matrices.insert(matrix_key(matrix));
    any_matches = true;
  }
  for (const NamedGraph& companion : graph.companions)
    any_matches |= add_matching_layers(companion.graph, pattern, matrices);
  return any_matches;
}

}  // namespace

void check_keep_patterns(const std::vector<std::string>& patterns) {
  for (const std::string& pattern : patterns) compile_keep_pattern(pattern);
}

KeptLayers find_kept_layers(const Graph& graph, const std::vector<std::string>& patterns) {
  KeptLayers kept;
  for (const std::string& pattern : patterns) {
    if (!add_matching_layers(graph, compile_keep_pattern(pattern), kept.matrices))
      kept.idle_patterns.push_back(pattern);
  }
  return kept;
}

}  // namespace nybble
