#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "generate/generation_files.h"

namespace nybble::generate {

GenerationConfig generation_config_in(const Gguf& gguf, bool tolerates_unknown) {
  // How far back llama.cpp's penalty looks when the file does not say.
  constexpr int64_t kUsualWindow = 64;
  constexpr std::array kParametersOfOtherMethods = {"*.xtc_threshold", "*.mirostat_tau", "*.mirostat_eta"};
  const auto key = [](std::string_view name) { return fmt::format("general.sampling.{}", name); };

  GenerationConfig config = {.file_name = gguf.name()};
  // There is no key like do_sample, since llama.cpp always samples.
  config.samples = std::ranges::any_of(std::array{"temp", "top_k", "top_p", "min_p"},
                                       [&](const char* name) { return gguf.has(key(name)); });
  Sampling& sampling = config.sampling;
  sampling.temperature = std::max(gguf.get_or(key("temp"), 1.0), 0.0);
  sampling.top_k = std::max<int64_t>(gguf.get_or<int64_t>(key("top_k"), 0), 0);
  sampling.top_p = std::min(gguf.get_or(key("top_p"), 1.0), 1.0);
  sampling.min_p = std::max(gguf.get_or(key("min_p"), 0.0), 0.0);

  // A window of 0 turns the penalty off, and one of -1 is the whole text.
  const auto window = gguf.get_or(key("penalty_last_n"), kUsualWindow);
  const double penalty = gguf.get_or(key("penalty_repeat"), 1.0);
  sampling.repetition_penalty = window == 0 ? 1 : penalty;
  sampling.penalty_window = std::max<int64_t>(window, 0);
  config.is_window_implied = !gguf.has(key("penalty_last_n"));

  for (const char* name : {"mirostat", "xtc_probability"}) {
    if (gguf.get_or(key(name), 0.0) != 0) config.other_methods.push_back(key(name));
  }
  if (!gguf.get_or<std::string>(key("sequence"), "").empty()) config.other_methods.push_back(key("sequence"));

  for (const int64_t token : gguf.get_or<std::vector<int64_t>>("tokenizer.ggml.suppress_tokens", {})) {
    if (token >= 0 && std::in_range<TokenId>(token)) config.rules.suppressed.push_back(static_cast<TokenId>(token));
  }

  const std::vector<std::string> unread = gguf.unread([&](std::string_view name) {
    return tolerates_unknown || !name.starts_with(key("")) || matches_any(name, kParametersOfOtherMethods);
  });
  config.other_methods.insert(config.other_methods.end(), unread.begin(), unread.end());
  return config;
}

}  // namespace nybble::generate
