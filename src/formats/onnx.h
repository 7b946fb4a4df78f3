// ONNX files as plain records. Weights are not copied: a tensor may be a read-only, unaligned view of its file.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "formats/file_opener.h"
#include "nybble/tensor.h"

namespace nybble::onnx {

struct Dimension {
  int64_t size = -1;  // -1 when not fixed.
  std::string name;   // Empty when fixed or unnamed.
};

struct ValueInfo {
  std::string name;
  // Absent when the file states none. An input of a type that no Tensor holds is refused; such an output only lacks
  // its dtype, so that the importer can name the operator behind it.
  std::optional<DType> dtype;
  std::optional<std::vector<Dimension>> shape;  // Absent when the rank is unknown; empty for a scalar.
};

struct Graph;

struct Attribute {
  // Which member holds the value. The numbers are AttributeProto's; `other` stands for types and lists of messages.
  enum class Kind : uint8_t { other, f, i, s, tensor, graph, floats, ints, strings };

  std::string name;
  Kind kind = Kind::other;
  int64_t i = 0;
  float f = 0;
  std::string s;
  std::vector<int64_t> ints;
  std::vector<float> floats;
  std::vector<std::string> strings;
  Tensor tensor;
  std::shared_ptr<const Graph> graph;  // Not null when the kind is `graph`.
};

struct Node {
  std::string name;
  std::string op_type;
  std::string domain;               // "" for ONNX's own operators.
  std::vector<std::string> inputs;  // "" skips an optional one, here and in `outputs`.
  std::vector<std::string> outputs;
  std::vector<Attribute> attributes;
};

struct Graph {
  std::vector<Node> nodes;
  std::vector<NamedTensor> initializers;
  std::vector<ValueInfo> inputs;  // One that is also an initializer has a default.
  std::vector<ValueInfo> outputs;
};

struct Model {
  Graph graph;
  std::map<std::string, int64_t> opsets;  // By domain. "" is present if any node is in that domain.
  std::map<std::string, std::string> metadata;
};

// `open_companion` is asked once for each file of external data. Errors name `file`.
// Refuses sparse tensors, calls of local functions, and tensors of the types that dtype_from_code refuses.
Model read_model(const Blob& file, const FileOpener& open_companion);

// Reads a lone TensorProto: a .pb file. Errors name `file`.
NamedTensor read_tensor(const Blob& file);

// From TensorProto.DataType. Throws, naming the type, when no Tensor holds it.
DType dtype_from_code(int code);

}  // namespace nybble::onnx
