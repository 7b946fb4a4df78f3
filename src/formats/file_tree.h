// Finds the model among the files of a folder, or of a repository on the hub.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/model_source.h"

namespace nybble {

// Errors name it.
struct FileTree {
  std::string name;
  FileOpener open;
  std::function<bool(const std::string&)> has;
  std::function<std::vector<std::string>()> list;
  bool needs_weights = true;  // Otherwise a tokenizer will do.
  bool is_local = false;
  std::function<std::vector<std::string>()> list_top = list;  // It need not look into folders.
};

// Its safetensors, else its model.onnx, else its only ONNX file, else its only GGUF model, else its only .nyb. In
// messages, `prefix` and a file's path make that file's name.
ModelSource choose_model(const FileTree& tree, std::string_view prefix);
// `word` is a path, or a GGUF tag such as Q4_K_M.
ModelSource open_member_or_tag(const FileTree& tree, const std::string& word);
// A file or a folder.
ModelSource open_local(const std::string& name, bool needs_weights);

bool has_model_extension(std::string_view path);

}  // namespace nybble
