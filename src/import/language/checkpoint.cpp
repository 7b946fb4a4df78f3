#include "import/language/checkpoint.h"

#include <algorithm>
#include <cstring>

#include "base/elements.h"
#include "base/error.h"
#include "base/shape.h"

namespace nybble::language {
namespace {

// Piece by piece, so that neither stays resident.
bool have_same_bytes(const Tensor& a, const Tensor& b) {
  constexpr size_t kPiece = size_t{4} << 20;
  for (size_t at = 0; at < a.byte_size(); at += kPiece) {
    const size_t size = std::min(kPiece, a.byte_size() - at);
    if (std::memcmp(a.data() + at, b.data() + at, size) != 0) return false;
    release_mapped_pages({a.data() + at, size});
    release_mapped_pages({b.data() + at, size});
  }
  return true;
}

// llama.cpp's quantiser writes a matrix of one row as a vector.
bool is_stored_as(const Shape& stored, const Shape& wanted) {
  return stored == wanted || (stored.size() == 1 && wanted == Shape{1, stored.front()});
}

}  // namespace

Checkpoint::Checkpoint(const TensorsByName& tensors) : description_("config.json") {
  for (const auto& [name, tensor] : tensors)
    tensors_[name] = {.shape = tensor.shape(), .type_name = std::string(name_of(tensor.dtype())), .data = tensor};
}

Checkpoint::Checkpoint(const Gguf& gguf) : tensors_(gguf.tensors()), description_("its metadata") {
  if (tensors_.empty()) fail("it holds no weights. A vocabulary alone serves only `nybble tokenize`.");
  std::set<std::string_view> unread;
  for (const auto& [name, tensor] : tensors_) {
    if (!tensor.data) unread.insert(tensor.type_name);
  }
  if (unread.empty()) return;
  std::string found;
  for (const std::string_view type : unread) found += fmt::format("{}{}", found.empty() ? "" : " and ", type);
  std::string known = "F32, F16, BF16";
  for (const BlockType& type : block_types()) known += fmt::format(", {}", type.name);
  fail("it has tensors of type {}, which is not supported. Use a file with only these: {}.", found, known);
}

const GgufTensor& Checkpoint::stored(const std::string& name) const {
  const auto found = tensors_.find(name);
  if (found == tensors_.end())
    fail("it has no tensor '{}', which {} calls for. Download the whole model again.", name, description_);
  return found->second;
}

const GgufTensor& Checkpoint::take(const std::string& name, const Shape& shape) {
  const GgufTensor& tensor = stored(name);
  if (!is_stored_as(tensor.shape, shape) || (tensor.blocks == nullptr && !is_float(tensor.data->dtype()))) {
    fail("the tensor '{}' is {} {}, but {} calls for floats of shape {}. Download the whole model again.", name,
         tensor.type_name, shape_text(tensor.shape), description_, shape_text(shape));
  }
  used_.insert(name);
  return tensor;
}

std::string Checkpoint::find_prefix(const std::string& name, std::initializer_list<const char*> prefixes) const {
  for (const char* prefix : prefixes) {
    if (has(prefix + name)) return prefix;
  }
  return has(name) ? "" : *prefixes.begin();
}

int64_t Checkpoint::rows(const std::string& name) const {
  const Shape& shape = stored(name).shape;
  if (shape.empty() || element_count(shape) == 0)
    fail("the tensor '{}' has no rows. Download the whole model again.", name);
  return shape.size() == 1 ? 1 : shape.front();
}

Weights Checkpoint::matrix(const std::string& name, int64_t rows, int64_t columns, bool is_transposed) {
  const GgufTensor& tensor = take(name, is_transposed ? Shape{columns, rows} : Shape{rows, columns});
  const WeightShape shape = {.rows = rows, .channels = columns};
  if (tensor.blocks != nullptr) {
    NYBBLE_ASSERT(!is_transposed);
    return Weights::from_blocks(*tensor.blocks, *tensor.data, shape);
  }
  const Tensor values = tensor.data->dtype() == DType::float64 ? tensor.data->to(DType::float32) : *tensor.data;
  return is_transposed ? Weights::from_transposed_floats(values, shape) : Weights::from_floats(values, shape);
}

Tensor Checkpoint::floats(const std::string& name, const Shape& shape) {
  const GgufTensor& tensor = take(name, shape);
  if (tensor.blocks == nullptr) return tensor.data->reshaped(shape);
  Tensor values = Tensor::zeros(DType::float32, shape);
  const int64_t columns = shape.back();
  const int64_t rows = values.size() / columns;
  const Weights weights = Weights::from_blocks(*tensor.blocks, *tensor.data, {.rows = rows, .channels = columns});
  for (int64_t row = 0; row < rows; ++row)
    weights.read_row(row, values.mutable_values<float>().subspan(row * columns, columns));
  return values;
}

bool Checkpoint::drop_if_copy(const std::string& copy, const std::string& original) {
  const GgufTensor& a = stored(copy);
  const GgufTensor& b = stored(original);
  if (a.shape != b.shape || a.type_name != b.type_name || !have_same_bytes(*a.data, *b.data)) return false;
  used_.insert(copy);
  return true;
}

void Checkpoint::refuse_unused(FunctionRef<bool(std::string_view)> is_harmless) const {
  for (const auto& [name, tensor] : tensors_) {
    if (used_.contains(name) || is_harmless(name)) continue;
    fail(
        "the tensor '{}' has no place in the model that {} describes, so this variant is not supported. Export the "
        "model to ONNX.",
        printable(name), description_);
  }
}

}  // namespace nybble::language
