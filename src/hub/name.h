#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace nybble {

struct HubName {
  // From owner/name[@revision][:file]. The oldest repositories have no owner.
  static std::optional<HubName> parse(std::string_view text);

  // Whether `text` starts as only a hub name does: with hf:, hf://, or the hub's host with or without https://.
  static bool is_explicit(std::string_view text);
  // From such a text. After hf:// or the host, a revision and a file may also be spelled as in the hub's addresses.
  static std::optional<HubName> parse_explicit(std::string_view text);

  std::string repository;
  std::string revision = "main";
  std::string file;
};

}  // namespace nybble
