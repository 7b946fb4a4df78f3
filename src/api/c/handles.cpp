#include "api/c/handles.h"

#include <algorithm>
#include <cstring>

#include "base/shape.h"

static_assert(static_cast<int>(nybble::DType::boolean) == NYBBLE_BOOL, "the two list the types in one order");

namespace nybble::c_api {
namespace {

thread_local std::string last_error_text;
thread_local const char* last_error = "";

nybble_status failed(nybble_status status, const char* message) noexcept {
  try {
    last_error_text = message;
    last_error = last_error_text.c_str();
  } catch (const std::bad_alloc&) {
    last_error = "there was no memory for the message.";
  }
  return status;
}

nybble_tensor view_of(const std::string& name, DType dtype, const Shape& shape, void* data) {
  return {name.c_str(), static_cast<int32_t>(dtype), shape.size(), shape.data(), data};
}

}  // namespace

nybble_status guarded(FunctionRef<void()> work) noexcept {
  try {
    work();
    return NYBBLE_OK;
  } catch (const Cancelled& error) {
    return failed(NYBBLE_CANCELLED, error.what());
  } catch (const Error& error) {
    return failed(NYBBLE_ERROR, error.what());
  } catch (const std::bad_alloc&) {
    return failed(NYBBLE_OUT_OF_MEMORY, "out of memory. Free some, or use a smaller batch or fewer bits.");
  } catch (const std::exception& error) {
    return failed(NYBBLE_INTERNAL_ERROR, error.what());
  } catch (...) {
    return failed(NYBBLE_INTERNAL_ERROR, "a callback threw an exception. Catch it there.");
  }
}

const nybble_options& or_default(const nybble_options* options) {
  static const nybble_options kDefaults;
  return options != nullptr ? *options : kDefaults;
}

Shape shape_of(const nybble_tensor& tensor) {
  constexpr size_t kMostRank = 64;
  if (tensor.rank > kMostRank) fail("it has {} axes. Set its rank to the length of its shape.", tensor.rank);
  const std::span<const int64_t> sizes = list_of(tensor.shape, tensor.rank, "its shape");
  return {sizes.begin(), sizes.end()};
}

Tensor borrowed(const nybble_tensor* tensor, std::string_view name) {
  required(tensor, name);
  return in_context(name, [&] {
    if (tensor->dtype < 0 || tensor->dtype > NYBBLE_BOOL) fail("its dtype is {}. Give a nybble_dtype.", tensor->dtype);
    Shape shape = shape_of(*tensor);
    if (element_count(shape) != 0) required(tensor->data, "its data");
    return Tensor::borrow(static_cast<DType>(tensor->dtype), std::move(shape), tensor->data);
  });
}

std::optional<Tensor> borrowed_if_given(const nybble_tensor* tensor, std::string_view name) {
  return tensor != nullptr ? std::optional(borrowed(tensor, name)) : std::nullopt;
}

}  // namespace nybble::c_api

nybble_tensors::nybble_tensors(std::vector<nybble::NamedTensor> tensors) : owned(std::move(tensors)) {
  views.reserve(owned.size());
  for (const auto& [name, tensor] : owned)
    views.push_back(nybble::c_api::view_of(name, tensor.dtype(), tensor.shape(), tensor.mutable_data()));
}

nybble_tensors::nybble_tensors(const std::vector<nybble::TensorInfo>& ports) {
  views.reserve(ports.size());
  for (const nybble::TensorInfo& port : ports)
    views.push_back(nybble::c_api::view_of(port.name, port.dtype, port.shape, nullptr));
}

namespace nybble::c_api {
NYBBLE_BEGIN_C_FUNCTIONS

const char* nybble_version() { return NYBBLE_VERSION; }
const char* nybble_last_error() { return last_error; }

nybble_status nybble_options_create(nybble_options** options) {
  return create(options, [] { return Options(); });
}

void nybble_options_free(nybble_options* options) { delete options; }

nybble_status nybble_options_set(nybble_options* options, const char* key, const char* value) {
  return guarded([&] {
    const auto set = [&](auto& part) { return set_option(part, required(key, "key"), required(value, "value")); };
    auto& [model, generation, chat, embedding, calibration, serving, classifying, images, transcribing] =
        *required(options, "options");
    if (!set(model) && !set(generation) && !set(chat) && !set(embedding) && !set(calibration) && !set(serving) &&
        !set(classifying) && !set(images) && !set(transcribing))
      fail("there is no option '{}'. Give a command-line option's name, with _ for -.", key);
  });
}

nybble_status nybble_options_set_log(nybble_options* options, nybble_log_callback log, void* context) {
  return guarded([&] {
    required(options, "options")->model.on_notice = nullptr;
    if (log != nullptr) options->model.on_notice = [=](const std::string& notice) { log(context, notice.c_str()); };
  });
}

size_t nybble_tensors_count(const nybble_tensors* tensors) { return tensors != nullptr ? tensors->views.size() : 0; }

const nybble_tensor* nybble_tensors_at(const nybble_tensors* tensors, size_t index) {
  return index < nybble_tensors_count(tensors) ? &tensors->views[index] : nullptr;
}

const nybble_tensor* nybble_tensors_find(const nybble_tensors* tensors, const char* name) {
  if (tensors == nullptr || name == nullptr) return nullptr;
  const auto found = std::ranges::find(tensors->views, std::string_view(name), &nybble_tensor::name);
  return found != tensors->views.end() ? &*found : nullptr;
}

void nybble_tensors_free(nybble_tensors* tensors) { delete tensors; }

NYBBLE_END_C_FUNCTIONS
}  // namespace nybble::c_api
