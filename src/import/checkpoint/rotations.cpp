#include "import/checkpoint/rotations.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "quant/source_tensor.h"

namespace nybble::families {
namespace {

constexpr int64_t kLargestBlock = 1 << 16;

std::string key(std::string_view name) { return "prism.hadamard." + std::string(name); }

void require(bool holds, std::string_view name, std::string_view expected) {
  if (!holds) fail("its '{}' must be {}. Use a GGUF file without Hadamard rotations.", key(name), expected);
}

std::map<int64_t, std::vector<float>> read_signs(const Gguf& gguf) {
  const auto values = gguf.get<std::vector<int64_t>>(key("sign_values"));
  require(std::ranges::all_of(values, [](int64_t sign) { return sign == 1 || sign == -1; }), "sign_values", "1 or -1");
  std::map<int64_t, std::vector<float>> signs;
  std::span<const int64_t> rest = values;
  for (const int64_t width : gguf.get<std::vector<int64_t>>(key("sign_widths"))) {
    require(width > 0 && width <= std::ssize(rest) && !signs.contains(width), "sign_widths", "the lists' lengths");
    for (const int64_t sign : rest.first(width)) signs[width].push_back(static_cast<float>(sign));
    rest = rest.subspan(width);
  }
  require(rest.empty() && !signs.empty(), "sign_widths", "the lists' lengths");
  return signs;
}

}  // namespace

Rotations Rotations::of(const Gguf& gguf) {
  if (!gguf.has(key("version"))) return {};
  const auto version = gguf.get<int64_t>(key("version"));
  require(version == (gguf.get_or(key("tied_output"), false) ? 2 : 1), "version", "1, or 2 with a tied output");
  for (const auto& [name, known] :
       {std::pair{"transform", "normalized-sylvester-walsh-hadamard"}, {"axis", "input-last-dimension"}})
    require(gguf.get<std::string>(key(name)) == known, name, known);

  Rotations rotations = {.block = gguf.get<int64_t>(key("block_size")),
                         .groups_value_heads = gguf.get_or(key("gdn_v_grouped"), false)};
  require(rotations.block <= kLargestBlock && std::has_single_bit(static_cast<uint64_t>(rotations.block)) &&
              rotations.block > 0,
          "block_size", "a power of two");
  const auto mode = gguf.get<std::string>(key("sign_mode"));
  require(mode == "identity" || mode == "explicit", "sign_mode", "identity or explicit");
  if (mode == "explicit") rotations.signs = read_signs(gguf);
  for (const char* list : {"weight_names", "inverse_weight_names"}) {
    for (const std::string_view name : gguf.get_or<std::vector<std::string_view>>(key(list), {}))
      rotations.tensors.insert(escaped_name(name));
  }
  rotations.unapplied = rotations.tensors;
  return rotations;
}

std::optional<Hadamard> Rotations::take(const std::string& tensor, int64_t width) {
  if (!tensors.contains(tensor)) return std::nullopt;
  unapplied.erase(tensor);
  require(width % block == 0, "block_size", fmt::format("a divisor of the {} inputs of '{}'", width, tensor));
  if (signs.empty()) return Hadamard{block};
  require(signs.contains(width), "sign_widths", fmt::format("a list with {}, for '{}'", width, tensor));
  return Hadamard{block, signs.at(width)};
}

void Rotations::refuse_unapplied() const {
  if (!unapplied.empty())
    require(false, "weight_names", fmt::format("layers of the model, unlike '{}'", *unapplied.begin()));
}

}  // namespace nybble::families
