// A model's tensors under the names that its own files give them. They are read only when something needs their
// elements, because a saved model has only a quantised form of most.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "quant/arrangement.h"
#include "quant/coded_tensor.h"
#include "quant/weights.h"

namespace nybble {

// What calibration has a layer do around its matrix: y = weights * (x * input_scales) + shifts. Either may be empty.
struct Corrections {
  std::vector<float> input_scales;  // One for each input channel of the matrix.
  std::vector<float> shifts;        // One for each row.

  bool empty() const { return input_scales.empty() && shifts.empty(); }
};

// A quantised matrix that was cut from a tensor.
struct QuantizedPart {
  Arrangement arrangement;
  Weights weights;
  Corrections corrections;
};

struct RowRange {
  int64_t first = 0;
  int64_t step = 1;
  int64_t count = 0;
};

// A quantised tensor whose last axis lies in its file as a stream of codes, so that any rows are a view of that.
struct CodedRows {
  WeightFormat format;  // With all the rows.
  std::function<Weights(const RowRange&)> read;
};

struct SourceTensor {
  std::string name;
  DType dtype = DType::float32;
  Shape shape;

  // The elements, or the bytes of their blocks.
  std::optional<Tensor> data;
  const BlockType* blocks = nullptr;
  std::vector<QuantizedPart> parts;

  // It is no tensor of the files, but what a node makes of some.
  bool is_computed = false;
  // These are set once a layer takes its weights from a computed tensor. `coded` is for one that comes out quantised.
  std::function<Tensor()> compute;
  std::optional<Weights> coded;
  std::vector<std::shared_ptr<SourceTensor>> inputs;
  // Of a computed tensor that its files hold as codes and levels.
  std::shared_ptr<const CodedTensor> levelled;
  std::shared_ptr<const CodedRows> coded_rows;
  // Of a computed tensor of integers that its files pack into fewer than 8 bits.
  int packed_bits = 0;

  bool is_saved = false;  // It came from a saved model.
  bool is_read = false;   // Something besides a layer needs its elements.

  // Exact if they can be had, else decoded from the parts. Throws if a saved model left them out.
  Tensor elements() const;
  // The same, noting that they are needed.
  Tensor read();
  // Notes that it is needed, and so whatever it is computed from.
  void mark_read();
  // Takes its file's pages, and its inputs', out of resident memory.
  void release_pages() const;
};

class TensorCatalog {
 public:
  // Several names may lead to one tensor.
  using Entries = std::map<std::string, std::shared_ptr<SourceTensor>, std::less<>>;

  const Entries& entries() const { return entries_; }
  // Both give null if there is none.
  std::shared_ptr<SourceTensor> find(std::string_view name) const;
  std::shared_ptr<SourceTensor> find_saved(std::string_view name) const;

  // Gives an earlier tensor instead if that is a view of the same bytes.
  std::shared_ptr<SourceTensor> add(SourceTensor tensor);
  std::shared_ptr<SourceTensor> add(std::string name, const Tensor& elements);
  // A float tensor that is computed from `inputs`. If the name is taken, by an earlier call or a saved model, it is
  // that tensor.
  std::shared_ptr<SourceTensor> add_coded(const std::string& name, CodedTensor coded,
                                          std::vector<std::shared_ptr<SourceTensor>> inputs);
  std::shared_ptr<SourceTensor> add_coded(const std::string& name, const Shape& shape, CodedRows coded,
                                          std::vector<std::shared_ptr<SourceTensor>> inputs);
  void add_alias(const std::string& name, std::shared_ptr<SourceTensor> tensor);

  // Large float tables that an ONNX graph gathers from become layers, so that they can be quantised.
  bool has_tables_as_layers = false;

  // A name that was added twice, if any was.
  const std::optional<std::string>& repeated_name() const { return repeated_name_; }

 private:
  std::shared_ptr<SourceTensor> find_or_add_computed(const std::string& name, const Shape& shape);

  Entries entries_;
  std::map<const std::byte*, std::shared_ptr<SourceTensor>> by_address_;
  std::optional<std::string> repeated_name_;
};

// A name from a file as a catalogue holds it: printable ASCII without the characters that join names, the rest as %XX.
std::string escaped_name(std::string_view name);

}  // namespace nybble
