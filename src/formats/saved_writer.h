// Writes .nyb files.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "formats/model_source.h"
#include "quant/quantize.h"
#include "quant/source_tensor.h"

namespace nybble::saved {

struct PartToSave {
  Arrangement arrangement;
  WeightFormat format;  // The type of its levels may turn out otherwise.
  // Hands over the rows, as quantize_in_batches does. It is called once, when their turn comes.
  std::function<void(BatchSink)> produce;
  Corrections corrections;
};

struct TensorToSave {
  DType dtype = DType::float32;
  Shape shape;
  std::optional<Tensor> data;
  const BlockType* blocks = nullptr;
  bool is_computed = false;  // The graph can compute it exactly from the tensors that are saved.
  std::vector<PartToSave> parts;
};

struct Contents {
  ModelSource::Kind source_kind = ModelSource::Kind::onnx;
  std::optional<Blob> description;
  std::map<std::string, Blob> files;
  std::map<std::string, TensorToSave> tensors;
  std::map<std::string, std::string> aliases;
  // If it is set, it is shown the whole file before that gets its name, unless the output is a pipe. It may throw.
  std::function<void(const Blob&)> check;
};

// Gives the file's size. The file appears whole or not at all. Errors in writing name the path.
int64_t write_model(const std::filesystem::path& path, const Contents& contents);

}  // namespace nybble::saved
