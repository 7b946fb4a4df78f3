#include "hub/snapshot.h"

#include <fnmatch.h>

#include <algorithm>
#include <filesystem>

namespace nybble {
namespace {

// A library that fetches `leader` would have fetched a file like `pattern` too, or has no need of one beside it.
struct FetchedTogether {
  const char* pattern;
  const char* leader;
  bool is_absent_without_leader = false;
};

constexpr FetchedTogether kFetchedTogether[] = {
    // Every repository has this, and only a download of all its files takes it.
    {"*", ".gitattributes"},

    {"*model.safetensors", "model.safetensors.index.json"},
    {"*adapter_*", "config.json", true},

    {"tokenizer.*", "tokenizer_config.json"},
    {"vocab.*", "tokenizer_config.json"},
    {"special_tokens_map.json", "tokenizer_config.json", true},
    {"added_tokens.json", "tokenizer_config.json", true},
    {"*chat_template*", "tokenizer_config.json", true},

    {"sentence_*_config.json", "modules.json", true},
    {"config_sentence_transformers.json", "modules.json", true},
    {"[0-9]_*/config.json", "modules.json", true},
    // A model was fetched either to embed or to generate.
    {"generation_config.json", "modules.json"},
    {"modules.json", "generation_config.json"},

    {"processor_config.json", "preprocessor_config.json", true},
    {"preprocessor_config.json", "processor_config.json"},
};

}  // namespace

bool is_evidently_absent(const std::string& path, const std::vector<std::string>& cached,
                         FunctionRef<bool(const std::string&)> is_known_absent) {
  const auto is_cached = [&](const char* name) {
    return std::ranges::any_of(cached,
                               [&](const std::string& file) { return std::filesystem::path(file).filename() == name; });
  };
  return std::ranges::any_of(kFetchedTogether, [&](const FetchedTogether& rule) {
    if (fnmatch(rule.pattern, path.c_str(), 0) != 0) return false;
    if (is_cached(rule.leader)) return true;
    return rule.is_absent_without_leader &&
           (is_known_absent(rule.leader) || is_evidently_absent(rule.leader, cached, is_known_absent));
  });
}

}  // namespace nybble
