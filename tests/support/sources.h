#pragma once

#include <map>
#include <memory>
#include <string>

#include "formats/model_source.h"

namespace nybble::test {

inline ModelSource source_with(std::map<std::string, std::string> files) {
  const auto shared = std::make_shared<const std::map<std::string, std::string>>(std::move(files));
  const auto open = [shared](const std::string& path) -> std::optional<Blob> {
    if (!shared->contains(path)) return std::nullopt;
    return Blob{path, std::as_bytes(std::span(shared->at(path))), shared};
  };
  return {.kind = ModelSource::Kind::hugging_face, .name = "the model", .open_beside = open, .open_config = open};
}

}  // namespace nybble::test
