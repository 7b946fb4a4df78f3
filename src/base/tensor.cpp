#include "nybble/tensor.h"

#include "base/elements.h"
#include "base/error.h"
#include "base/memory.h"
#include "base/shape.h"

namespace nybble {

Tensor Tensor::zeros(DType dtype, Shape shape) {
  const auto memory = allocate(element_count(shape) * size_of(dtype));
  return borrow(dtype, std::move(shape), static_cast<void*>(memory.get()), memory);
}

Tensor Tensor::borrow(DType dtype, Shape shape, void* data, std::shared_ptr<const void> owner) {
  Tensor tensor;
  tensor.dtype_ = dtype;
  tensor.size_ = element_count(shape);
  if (data == nullptr && tensor.size_ != 0) {
    fail("a tensor of shape {} cannot borrow a null pointer. Pass its elements.", shape_text(shape));
  }
  tensor.shape_ = std::move(shape);
  tensor.data_ = static_cast<std::byte*>(data);
  tensor.owner_ = std::move(owner);
  return tensor;
}

Tensor Tensor::borrow(DType dtype, Shape shape, const void* data, std::shared_ptr<const void> owner) {
  Tensor tensor = borrow(dtype, std::move(shape), const_cast<void*>(data), std::move(owner));
  tensor.writable_ = false;
  return tensor;
}

std::byte* Tensor::mutable_data() const {
  if (!writable_) fail("this tensor borrows read-only memory. Write to a copy from Tensor::to instead.");
  return data_;
}

Tensor Tensor::reshaped(Shape shape) const {
  Tensor tensor = *this;
  tensor.size_ = element_count(shape);
  tensor.shape_ = std::move(shape);
  tensor.require_size(size_);
  return tensor;
}

Tensor Tensor::to(DType dtype) const {
  Tensor result = zeros(dtype, shape_);
  convert_elements(dtype_, data_, dtype, result.data_, size_);
  return result;
}

void Tensor::require_size(size_t count) const {
  if (count != static_cast<size_t>(size_)) {
    fail("the shape {} holds {} elements, but there are {}. Make the two agree.", shape_text(shape_), size_, count);
  }
}

void Tensor::require_type(DType dtype) const {
  if (dtype != dtype_) {
    fail("this tensor holds {}, not {}. Convert it with Tensor::to.", name_of(dtype_), name_of(dtype));
  }
  if (!is_aligned(*this)) fail("this tensor's elements are not aligned. Copy it with Tensor::to.");
}

}  // namespace nybble
