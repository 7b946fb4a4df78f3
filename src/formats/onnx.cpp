#include "formats/onnx.h"

#include <algorithm>
#include <string_view>
#include <tuple>
#include <utility>

#include "base/mapped_file.h"
#include "formats/bytes.h"
#include "formats/onnx_tensor.h"
#include "formats/protobuf.h"
#include "formats/sniff.h"

// Each function reads one message of onnx.proto, and starts with the field numbers that it uses.
namespace nybble::onnx {
namespace {

using protobuf::Field;
using protobuf::for_each_field;

// Protobuf's own readers stop at 100 nested messages, and each subgraph takes three.
constexpr int kDeepestSubgraph = 32;

using OperatorId = std::tuple<std::string, std::string, std::string>;  // Domain, name and overload.

std::string domain_of(const Field& field) { return field.bytes() == "ai.onnx" ? "" : field.string(); }

[[noreturn]] void refuse_sparse_tensor() {
  fail("sparse tensors are not supported. Export the model with dense weights.");
}

Dimension read_dimension(std::string_view message) {
  enum : uint8_t { kValue = 1, kParam = 2 };
  Dimension dimension;
  for_each_field(message, [&](const Field& field) {
    if (field.tag == kValue) dimension = {.size = std::max<int64_t>(field.integer(), -1)};
    if (field.tag == kParam) dimension = {.name = field.string()};
  });
  return dimension;
}

std::vector<Dimension> read_shape(std::string_view message) {
  enum : uint8_t { kDim = 1 };
  std::vector<Dimension> shape;
  for_each_field(message, [&](const Field& field) {
    if (field.tag == kDim) shape.push_back(read_dimension(field.bytes()));
  });
  return shape;
}

struct ValueType {
  bool is_tensor = true;
  int element_code = 0;
  std::optional<std::vector<Dimension>> shape;
};

ValueType read_type(std::string_view message) {
  enum : uint8_t { kTensor = 1, kSequence = 4, kMap = 5, kOpaque = 7, kSparseTensor = 8, kOptional = 9 };
  enum : uint8_t { kElementType = 1, kShape = 2 };
  ValueType type;
  for_each_field(message, [&](const Field& field) {
    switch (field.tag) {
      case kTensor:
        for_each_field(field.bytes(), [&](const Field& part) {
          if (part.tag == kElementType) type.element_code = static_cast<int>(part.integer());
          if (part.tag == kShape) type.shape = read_shape(part.bytes());
        });
        break;
      case kSequence:
      case kMap:
      case kOpaque:
      case kSparseTensor:
      case kOptional: type.is_tensor = false; break;
      default: break;
    }
  });
  return type;
}

ValueInfo read_value_info(std::string_view message, bool is_input) {
  enum : uint8_t { kName = 1, kType = 2 };
  std::string name;
  ValueType type;
  for_each_field(message, [&](const Field& field) {
    if (field.tag == kName) name = field.string();
    if (field.tag == kType) type = read_type(field.bytes());
  });
  if (is_input) {
    in_context(fmt::format("input '{}'", printable(name)), [&] {
      if (!type.is_tensor) {
        fail("it is a sequence, map, optional or sparse value, which is not supported. Export it with tensor inputs.");
      }
      if (type.element_code != 0) dtype_from_code(type.element_code);
    });
  }
  return {std::move(name), find_dtype(type.element_code), std::move(type.shape)};
}

// Where a domain is listed twice, ONNX binds its nodes to the higher version.
void add_opset(std::string_view message, Opsets& opsets) {
  enum : uint8_t { kDomain = 1, kVersion = 2 };
  std::pair<std::string, int64_t> opset;
  for_each_field(message, [&](const Field& field) {
    if (field.tag == kDomain) opset.first = domain_of(field);
    if (field.tag == kVersion) opset.second = field.integer();
  });
  opsets[opset.first] = std::max(opsets[opset.first], opset.second);
}

OperatorId read_function_id(std::string_view message) {
  enum : uint8_t { kName = 1, kDomain = 10, kOverload = 13 };
  OperatorId id;
  for_each_field(message, [&](const Field& field) {
    if (field.tag == kDomain) std::get<0>(id) = domain_of(field);
    if (field.tag == kName) std::get<1>(id) = field.string();
    if (field.tag == kOverload) std::get<2>(id) = field.string();
  });
  return id;
}

class ModelReader {
 public:
  ModelReader(const Blob& file, const FileOpener& open_companion) : tensors_(file, open_companion) {}

  Model read_model(std::string_view message) {
    enum : uint8_t { kGraph = 7, kOpsetImport = 8, kMetadata = 14, kFunctions = 25 };
    // The graph comes last, so that a cut file is refused before any of its companions is opened or downloaded.
    std::vector<std::string_view> graphs;
    for_each_field(message, [&](const Field& field) {
      switch (field.tag) {
        case kGraph: graphs.push_back(field.bytes()); break;
        case kOpsetImport: add_opset(field.bytes(), model_.opsets); break;
        case kMetadata: model_.metadata.insert(read_entry(field.bytes())); break;
        case kFunctions: functions_[read_function_id(field.bytes())].message = field.bytes(); break;
        default: break;
      }
    });
    if (graphs.empty()) {
      // Core ML's and TensorFlow's files are protobuf messages too, and start as ONNX's do.
      fail(
          "it has no graph, so it is truncated or is not an ONNX model. Download it again, or convert a Core ML or "
          "TensorFlow model to ONNX.");
    }
    if (graphs.size() > 1) fail_damaged("it has more than one graph");
    if (model_.opsets.empty()) fail_truncated("it has no opset version");
    model_.graph = read_graph(graphs.front(), 0);
    while (model_.functions.size() < called_.size())
      model_.functions.push_back(read_function(called_[model_.functions.size()]));
    return std::move(model_);
  }

 private:
  int32_t function_index(const OperatorId& id) {
    const auto listed = functions_.find(id);
    if (listed == functions_.end()) return -1;
    if (listed->second.index < 0) {
      listed->second.index = static_cast<int32_t>(called_.size());
      called_.push_back(listed->second.message);
    }
    return listed->second.index;
  }

  LocalFunction read_function(std::string_view message) {
    enum : uint8_t { kInput = 4, kOutput = 5, kNode = 7, kOpsetImport = 9, kDefault = 11 };
    LocalFunction function = {std::get<1>(read_function_id(message))};
    for_each_field(message, [&](const Field& field) {
      if (field.tag == kOpsetImport) add_opset(field.bytes(), function.opsets);
    });
    function.opsets.insert(model_.opsets.begin(), model_.opsets.end());
    opsets_ = &function.opsets;
    for_each_field(message, [&](const Field& field) {
      switch (field.tag) {
        case kInput: function.body.inputs.push_back({field.string()}); break;
        case kOutput: function.body.outputs.push_back({field.string()}); break;
        case kNode: function.body.nodes.push_back(read_node(field.bytes(), 0)); break;
        case kDefault: function.defaults.push_back(read_attribute(field.bytes(), 0)); break;
        default: break;
      }
    });
    opsets_ = &model_.opsets;
    return function;
  }

  Graph read_graph(std::string_view message, int depth) {
    enum : uint8_t { kNode = 1, kInitializer = 5, kInput = 11, kOutput = 12, kSparseInitializer = 15 };
    if (depth > kDeepestSubgraph) {
      fail("its subgraphs are nested more than {} deep. Export the model with flatter control flow.", kDeepestSubgraph);
    }
    // Otherwise the tensors' few bytes of header could make the whole file resident.
    auto release_behind = [released = message.data()](const char* place) mutable {
      if (static_cast<size_t>(place - released) < kLargestFolio) return;
      release_mapped_pages(std::as_bytes(std::span(std::exchange(released, place), place)));
    };
    Graph graph;
    for_each_field(message, [&](const Field& field) {
      switch (field.tag) {
        case kNode: graph.nodes.push_back(read_node(field.bytes(), depth)); break;
        case kInitializer:
          graph.initializers.push_back(tensors_.read(field.bytes()));
          release_behind(field.bytes().data());
          break;
        case kInput: graph.inputs.push_back(read_value_info(field.bytes(), /*is_input=*/true)); break;
        case kOutput: graph.outputs.push_back(read_value_info(field.bytes(), /*is_input=*/false)); break;
        case kSparseInitializer: refuse_sparse_tensor();
        default: break;
      }
    });
    return graph;
  }

  Node read_node(std::string_view message, int depth) {
    enum : uint8_t { kInput = 1, kOutput = 2, kName = 3, kOpType = 4, kAttribute = 5, kDomain = 7, kOverload = 8 };
    Node node;
    std::string overload;
    for_each_field(message, [&](const Field& field) {
      switch (field.tag) {
        case kInput: node.inputs.push_back(field.string()); break;
        case kOutput: node.outputs.push_back(field.string()); break;
        case kName: node.name = field.string(); break;
        case kOpType: node.op_type = field.string(); break;
        case kAttribute: node.attributes.push_back(read_attribute(field.bytes(), depth)); break;
        case kDomain: node.domain = domain_of(field); break;
        case kOverload: overload = field.string(); break;
        default: break;
      }
    });
    node.function = function_index({node.domain, node.op_type, overload});
    if (node.function < 0 && node.domain.empty() && !opsets_->contains(""))
      fail_truncated("it has no opset version for ONNX's operators");
    return node;
  }

  Attribute read_attribute(std::string_view message, int depth) {
    enum : uint8_t {
      kName = 1,
      kF,
      kI,
      kS,
      kTensor,
      kGraph,
      kFloats,
      kInts,
      kStrings,
      kType = 20,
      kReference,
      kSparseTensor = 22
    };
    using Kind = Attribute::Kind;
    Attribute attribute;
    int64_t stated_kind = 0;
    Kind written_kind = Kind::other;
    for_each_field(message, [&](const Field& field) {
      switch (field.tag) {
        case kName: attribute.name = field.string(); break;
        case kF: attribute.f = field.real(); break;
        case kI: attribute.i = field.integer(); break;
        case kS: attribute.s = field.string(); break;
        case kTensor: read_into(attribute, field.bytes()); break;
        case kReference: attribute.reference = field.string(); break;
        case kGraph: attribute.graph = std::make_shared<Graph>(read_graph(field.bytes(), depth + 1)); break;
        case kFloats: field.append_to(attribute.floats); break;
        case kInts: field.append_to(attribute.ints); break;
        case kStrings: attribute.strings.push_back(field.string()); break;
        case kType: stated_kind = field.integer(); break;
        case kSparseTensor: refuse_sparse_tensor();
        default: break;
      }
      if (field.tag >= kF && field.tag <= kStrings) written_kind = static_cast<Kind>(field.tag - 1);
    });
    // Old files state no kind. Zeros and empty lists may go unwritten, but a tensor or a graph may not.
    if (stated_kind == 0) attribute.kind = written_kind;
    if (stated_kind > 0 && stated_kind <= static_cast<int>(Kind::strings))
      attribute.kind = static_cast<Kind>(stated_kind);
    if (!attribute.reference.empty()) attribute.kind = Kind::other;
    if ((attribute.kind == Kind::tensor || attribute.kind == Kind::graph) && attribute.kind != written_kind) {
      fail_damaged(fmt::format("the attribute '{}' has no value", printable(attribute.name)));
    }
    return attribute;
  }

  void read_into(Attribute& attribute, std::string_view message) {
    StoredTensor stored = tensors_.read(message);
    attribute.tensor = std::move(stored.tensor);
    attribute.packing = std::move(stored.packing);
  }

  struct ListedFunction {
    std::string_view message;
    int32_t index = -1;  // Until it is called.
  };

  TensorReader tensors_;
  std::map<OperatorId, ListedFunction> functions_;
  std::vector<std::string_view> called_;
  Model model_;
  const Opsets* opsets_ = &model_.opsets;  // Of the nodes that are being read.
};

}  // namespace

Model read_model(const Blob& file, const FileOpener& open_companion) {
  require_kind(file, FileKind::onnx);
  return in_context(file.name, [&] { return ModelReader(file, open_companion).read_model(file.text()); });
}

}  // namespace nybble::onnx
