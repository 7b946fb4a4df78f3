#include "cublas.h"

#include <cublas_v2.h>

#include <cstring>

#include "base/error.h"
#include "gpu/drivers/cuda/objects.h"
#include "gpu/drivers/shared_library.h"

namespace nybble::race {
namespace {

using GemmEx = cublasStatus_t (*)(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int, const void*,
                                  const void*, cudaDataType, int, const void*, cudaDataType, int, const void*, void*,
                                  cudaDataType, int, cublasComputeType_t, cublasGemmAlgo_t);
static_assert(std::is_pointer_v<decltype(static_cast<GemmEx>(&cublasGemmEx))>, "It is one of the header's overloads.");

void check_status(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) fail("cuBLAS failed with status {}", static_cast<int>(status));
}

void* pointer_to(const gpu::Region& region) {
  return reinterpret_cast<void*>(gpu::cuda::Allocation::address_of(region));  // NOLINT(performance-no-int-to-ptr)
}

gpu::Region uploaded(const gpu::Device& device, const Tensor& tensor) {
  return gpu::Region::whole(device.share({tensor.data(), tensor.byte_size()}, nullptr));
}

}  // namespace

// It works in the primary context, as nybble does, on the default stream.
struct Cublas::Library {
  Library() {
    gpu::SharedLibrary shared("NYBBLE_CUBLAS_LIBRARY", {"libcublas.so.13", "/usr/local/cuda/lib64/libcublas.so.13",
                                                        "libcublas.so.12", "/usr/local/cuda/lib64/libcublas.so.12"});
    decltype(&cublasCreate_v2) create = nullptr;
    shared.find(create, "cublasCreate_v2");
    shared.find(multiply, "cublasGemmEx");
    shared.find(download, "cublasGetVector");
    if (!shared.failure().empty()) fail("{}. Name it in NYBBLE_CUBLAS_LIBRARY.", shared.failure());
    check_status(create(&handle));
  }

  cublasHandle_t handle = nullptr;
  GemmEx multiply = nullptr;
  decltype(&cublasGetVector) download = nullptr;  // It waits for earlier work.
};

Cublas::Cublas(const gpu::Device& device, const WeightShape& shape)
    : device_(device),
      library_(std::make_shared<Library>()),
      weights_(random_weights({shape, WeightCode::floats(DType::float16), {}})) {
  copies_.reserve(kCopies);
  for (int i = 0; i < kCopies; ++i) copies_.push_back(uploaded(device, weights_.data));
}

Runner Cublas::runner_for(const Tensor& x) const {
  const auto rows = static_cast<int>(x.shape()[0]);
  const auto depth = static_cast<int>(weights_.format.shape.channels);
  const auto outputs = static_cast<int>(weights_.format.shape.rows);
  const Tensor result = Tensor::zeros(DType::float16, {rows, outputs});
  std::memset(result.mutable_data(), 0xff, result.byte_size());
  const gpu::Region input = uploaded(device_, x.to(DType::float16));
  const gpu::Region output = uploaded(device_, result);

  // Its matrices lie by columns, so this is y' = W x'.
  Runner runner = [=, this](int turns) {
    const float one = 1;
    const float zero = 0;
    for (int i = 0; i < turns * kCopies; ++i) {
      check_status(library_->multiply(library_->handle, CUBLAS_OP_T, CUBLAS_OP_N, outputs, rows, depth, &one,
                                      pointer_to(copies_[i % kCopies]), CUDA_R_16F, depth, pointer_to(input),
                                      CUDA_R_16F, depth, &zero, pointer_to(output), CUDA_R_16F, outputs,
                                      CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
    }
    uint16_t first = 0;
    check_status(library_->download(1, 2, pointer_to(output), 1, &first, 1));
  };
  runner(1);
  check_status(library_->download(rows * outputs, 2, pointer_to(output), 1, result.mutable_data(), 1));
  check_product("cuBLAS", x, weights_, result);
  return runner;
}

}  // namespace nybble::race
