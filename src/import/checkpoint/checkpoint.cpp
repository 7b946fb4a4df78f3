#include "import/checkpoint/checkpoint.h"

#include <algorithm>
#include <cstring>

#include "base/elements.h"
#include "base/error.h"
#include "base/shape.h"
#include "quant/layer_weights.h"

namespace nybble::families {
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

TensorCatalog gguf_tensors(const Gguf& gguf) {
  if (gguf.tensors().empty()) fail("it holds no weights. A vocabulary alone serves only `nybble tokenize`.");
  TensorCatalog catalog;
  std::set<std::string_view> unread;
  for (const auto& [name, tensor] : gguf.tensors()) {
    if (!tensor.data) {
      unread.insert(tensor.type_name);
      continue;
    }
    catalog.add({.name = escaped_name(name),
                 .dtype = tensor.blocks != nullptr ? DType::float32 : tensor.data->dtype(),
                 .shape = tensor.shape,
                 .data = tensor.data,
                 .blocks = tensor.blocks});
  }
  if (unread.empty()) return catalog;
  std::string found;
  for (const std::string_view type : unread) found += fmt::format("{}{}", found.empty() ? "" : " and ", type);
  std::string known = "F32, F16, BF16";
  for (const BlockType& type : block_types()) known += fmt::format(", {}", type.name);
  fail("it has tensors of type {}, which is not supported. Use a file with only these: {}.", found, known);
}

Checkpoint::Checkpoint(TensorCatalog& tensors, const Wording& wording, CodedModules coded)
    : tensors_(tensors), coded_(std::move(coded)), wording_(wording) {}

bool Checkpoint::has_elements(const std::string& name) const {
  const std::shared_ptr<SourceTensor> tensor = tensors_.find(name);
  return tensor && (tensor->data || !tensor->parts.empty());
}

bool Checkpoint::is_saved() const {
  return std::ranges::any_of(tensors_.entries(), [](const auto& entry) { return entry.second->is_saved; });
}

std::shared_ptr<SourceTensor> Checkpoint::stored(const std::string& name) const {
  if (const auto module = coded_.find(name); module != coded_.end()) return module->second.matrix;
  std::shared_ptr<SourceTensor> tensor = tensors_.find(name);
  if (!tensor) fail("it has no tensor '{}', which {} calls for. {}", name, wording_.description, wording_.remedy);
  return tensor;
}

std::shared_ptr<SourceTensor> Checkpoint::take(const std::string& name, const Shape& shape) {
  std::shared_ptr<SourceTensor> tensor = stored(name);
  if (!is_stored_as(tensor->shape, shape) || !is_float(tensor->dtype)) {
    fail("the tensor '{}' is {} {}, but {} calls for floats of shape {}. {}", name,
         tensor->blocks != nullptr ? tensor->blocks->name : name_of(tensor->dtype), shape_text(tensor->shape),
         wording_.description, shape_text(shape), wording_.remedy);
  }
  used_.insert(name);
  if (const auto module = coded_.find(name); module != coded_.end())
    used_.insert(module->second.tensor_names.begin(), module->second.tensor_names.end());
  return tensor;
}

std::string Checkpoint::find_prefix(const std::string& name, std::initializer_list<const char*> prefixes) const {
  for (const char* prefix : prefixes) {
    if (has(prefix + name)) return prefix;
  }
  return has(name) ? "" : *prefixes.begin();
}

int64_t Checkpoint::rows(const std::string& name) const {
  const Shape& shape = stored(name)->shape;
  if (shape.empty() || element_count(shape) == 0) fail("the tensor '{}' has no rows. {}", name, wording_.remedy);
  return shape.size() == 1 ? 1 : shape.front();
}

Weights Checkpoint::matrix(const std::string& name, int64_t rows, int64_t columns, bool is_transposed, int64_t first,
                           int64_t count) {
  if (coded_.contains(name)) is_transposed = false;
  Arrangement arrangement;
  const Shape shape = is_transposed ? Shape{columns, rows} : Shape{rows, columns};
  take(name, shape);
  if (is_transposed) arrangement.transpose(shape, {1, 0});
  arrangement.window({rows, columns}, {first, 0}, {1, 1}, {count, columns});
  return matrix(name, shape, std::move(arrangement), {.rows = count, .channels = columns});
}

Weights Checkpoint::matrix(const std::string& name, const Shape& shape, Arrangement arrangement,
                           const WeightShape& matrix_shape) {
  const std::shared_ptr<SourceTensor> tensor = take(name, shape);
  return layer_weights(tensor, std::move(arrangement), matrix_shape,
                       is_half_width_float(tensor->dtype) ? tensor->dtype : DType::float32);
}

void Checkpoint::pass_over(const std::string& prefix) {
  const TensorCatalog::Entries& all = tensors_.entries();
  for (auto entry = all.lower_bound(prefix); entry != all.end() && entry->first.starts_with(prefix); ++entry)
    used_.insert(entry->first);
}

Tensor Checkpoint::floats(const std::string& name, const Shape& shape) {
  return take(name, shape)->read().reshaped(shape);
}

bool Checkpoint::drop_if_copy(const std::string& copy, const std::string& original) {
  const std::shared_ptr<SourceTensor> a = stored(copy);
  const std::shared_ptr<SourceTensor> b = stored(original);
  // A saved model has a copy as an alias already.
  const bool is_comparable = !a->is_saved && !a->is_computed && !b->is_computed && a->shape == b->shape &&
                             a->dtype == b->dtype && a->blocks == b->blocks;
  const bool is_copy = a == b || (is_comparable && have_same_bytes(a->data.value(), b->data.value()));
  if (!is_copy) return false;
  tensors_.add_alias(copy, b);
  used_.insert(copy);
  return true;
}

void Checkpoint::refuse_unused(FunctionRef<bool(std::string_view)> is_harmless, std::string_view remedy) const {
  for (const auto& [name, tensor] : tensors_.entries()) {
    // A computed tensor's inputs answer for it.
    if (used_.contains(name) || tensor->coded_rows || tensor->levelled || is_harmless(name)) continue;
    fail("the tensor '{}' has no place in the model that {} describes, so this variant is not supported. {}",
         printable(name), wording_.description, remedy);
  }
}

}  // namespace nybble::families
