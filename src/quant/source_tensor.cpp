#include "quant/source_tensor.h"

#include "base/error.h"
#include "base/mapped_file.h"
#include "base/shape.h"

namespace nybble {
namespace {

Tensor decode_matrix(const Weights& weights, const Shape& shape) {
  Tensor values = Tensor::zeros(DType::float32, shape);
  for (int64_t row = 0; row < weights.format.shape.rows; ++row) {
    const std::span<float> of_row = values.mutable_values<float>().subspan(row * shape.back(), shape.back());
    weights.read_row(row, of_row);
    for (float& value : of_row) value *= weights.row_factor(row);
  }
  return values;
}

Tensor decode_blocks(const SourceTensor& tensor) {
  const int64_t count = element_count(tensor.shape);
  if (count == 0) return Tensor::zeros(DType::float32, tensor.shape);
  const WeightShape shape = {.rows = count / tensor.shape.back(), .channels = tensor.shape.back()};
  return decode_matrix(Weights::from_blocks(*tensor.blocks, tensor.data.value(), shape), tensor.shape);
}

void scatter_part(const QuantizedPart& part, std::span<float> values) {
  const WeightShape& shape = part.weights.format.shape;
  const Tensor all_places = part.arrangement.places(std::ssize(values));
  std::vector<float> decoded(shape.depth());
  for (int64_t row = 0; row < shape.rows; ++row) {
    part.weights.read_row(row, decoded);
    const std::span<const int64_t> places = all_places.values<int64_t>().subspan(row * shape.depth(), shape.depth());
    for (int64_t tap = 0; tap < shape.taps; ++tap) {
      for (int64_t channel = 0; channel < shape.channels; ++channel) {
        const int64_t place = places[channel * shape.taps + tap];
        if (place == 0) continue;
        values[place - 1] = part.weights.row_factor(row) * decoded[tap * shape.channels + channel];
        if (!part.corrections.input_scales.empty()) values[place - 1] *= part.corrections.input_scales[channel];
      }
    }
  }
}

Tensor decode_parts(const SourceTensor& tensor) {
  Tensor values = Tensor::zeros(DType::float32, tensor.shape);
  // Where parts overlap, the first counts.
  for (size_t index = tensor.parts.size(); index-- > 0;)
    scatter_part(tensor.parts[index], values.mutable_values<float>());
  return tensor.dtype == DType::float32 ? values : values.to(tensor.dtype);
}

}  // namespace

Tensor SourceTensor::elements() const {
  if (data) return blocks != nullptr ? decode_blocks(*this) : *data;
  if (compute) return compute();
  if (!parts.empty()) return decode_parts(*this);
  fail(
      "the tensor '{}' is needed, but the saved model holds only the weights that were made from it. Use the model "
      "that it was saved from.",
      name);
}

Tensor SourceTensor::read() {
  mark_read();
  if (!data) data = elements();
  return elements();
}

void SourceTensor::mark_read() {
  is_read = true;
  for (const std::shared_ptr<SourceTensor>& input : inputs) {
    if (input->is_computed && !input->is_read) input->mark_read();
    input->is_read = true;
  }
}

void SourceTensor::release_pages() const {
  if (data) release_mapped_pages(*data);
  for (const std::shared_ptr<SourceTensor>& input : inputs) {
    if (input->data) release_mapped_pages(*input->data);
    if (input->packed_bits != 0) input->release_pages();
  }
  for (const QuantizedPart& part : parts) {
    release_mapped_pages(part.weights.data);
    release_mapped_pages(part.weights.scales);
    if (part.weights.multiples) release_mapped_pages(*part.weights.multiples);
    if (part.weights.offsets) release_mapped_pages(*part.weights.offsets);
  }
}

std::shared_ptr<SourceTensor> TensorCatalog::find(std::string_view name) const {
  const auto found = entries_.find(name);
  return found != entries_.end() ? found->second : nullptr;
}

std::shared_ptr<SourceTensor> TensorCatalog::find_saved(std::string_view name) const {
  std::shared_ptr<SourceTensor> tensor = find(name);
  return tensor && tensor->is_saved ? tensor : nullptr;
}

std::shared_ptr<SourceTensor> TensorCatalog::add(SourceTensor tensor) {
  const std::string name = tensor.name;
  auto held = std::make_shared<SourceTensor>(std::move(tensor));
  if (held->data && held->data->size() != 0) {
    const std::shared_ptr<SourceTensor>& first = by_address_.try_emplace(held->data->data(), held).first->second;
    if (first->dtype == held->dtype && first->shape == held->shape && first->blocks == held->blocks) held = first;
  }
  if (!entries_.emplace(name, held).second) repeated_name_ = name;
  return held;
}

std::shared_ptr<SourceTensor> TensorCatalog::add(std::string name, const Tensor& elements) {
  return add({.name = std::move(name), .dtype = elements.dtype(), .shape = elements.shape(), .data = elements});
}

std::shared_ptr<SourceTensor> TensorCatalog::find_or_add_computed(const std::string& name, const Shape& shape) {
  std::shared_ptr<SourceTensor> tensor = find(name);
  if (!tensor) tensor = add({.name = name, .shape = shape, .is_computed = true});
  if (tensor->shape != shape)
    fail("the tensor '{}' is {}, but its codes are {}.", name, shape_text(tensor->shape), shape_text(shape));
  return tensor;
}

std::shared_ptr<SourceTensor> TensorCatalog::add_coded(const std::string& name, CodedTensor coded,
                                                       std::vector<std::shared_ptr<SourceTensor>> inputs) {
  std::shared_ptr<SourceTensor> tensor = find_or_add_computed(name, coded.shape);
  if (tensor->compute || !tensor->is_computed) return tensor;
  tensor->levelled = std::make_shared<const CodedTensor>(std::move(coded));
  tensor->compute = [levelled = tensor->levelled] { return decode(*levelled); };
  tensor->inputs = std::move(inputs);
  return tensor;
}

std::shared_ptr<SourceTensor> TensorCatalog::add_coded(const std::string& name, const Shape& shape, CodedRows coded,
                                                       std::vector<std::shared_ptr<SourceTensor>> inputs) {
  std::shared_ptr<SourceTensor> tensor = find_or_add_computed(name, shape);
  if (tensor->compute || !tensor->is_computed) return tensor;
  tensor->coded_rows = std::make_shared<const CodedRows>(std::move(coded));
  tensor->compute = [coded = tensor->coded_rows, shape] {
    return decode_matrix(coded->read({0, 1, coded->format.shape.rows}), shape);
  };
  tensor->inputs = std::move(inputs);
  return tensor;
}

void TensorCatalog::add_alias(const std::string& name, std::shared_ptr<SourceTensor> tensor) {
  entries_[name] = std::move(tensor);
}

std::string escaped_name(std::string_view name) {
  std::string text;
  for (const char character : name) {
    const auto byte = static_cast<unsigned char>(character);
    if (byte < ' ' || byte > '~' || character == '%' || character == '|' || character == ',') {
      text += fmt::format("%{:02X}", byte);
    } else {
      text += character;
    }
  }
  return text;
}

}  // namespace nybble
