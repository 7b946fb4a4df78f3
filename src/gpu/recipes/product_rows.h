// Turns a kernel for products into rows of the table: with its depth whole or split, and with its weights decoded
// first.
#pragma once

#include "gpu/recipes/dequantised.h"
#include "gpu/recipes/product.h"

namespace nybble::gpu {

struct ProductKernel {
  bool (*supports)(const Request&);
  // For one split of so many quads.
  int64_t (*groups)(const Request&, int64_t quads);
  double (*cost)(const Request&, int64_t splits);
  // With `partials`, its dispatches leave their sums there.
  void (*add_to)(Recipe&, const Request&, const Splits&, const std::optional<Place>& partials);
  uint8_t images = kNoImages;
  // That a compute unit holds at once, if the kernel knows.
  int64_t (*resident_groups)(const Request&) = nullptr;
};

Recipe make_whole(const ProductKernel& kernel, const Request& request);

bool supports_split(const ProductKernel& kernel, const Request& request);
double split_cost(const ProductKernel& kernel, const Request& request);
Recipe make_split(const ProductKernel& kernel, const Request& request);

template <const ProductKernel& Of>
struct ProductRows {
  static bool supports(const Request& request) { return Of.supports(request); }
  static double cost(const Request& request) { return Of.cost(request, 1); }
  static Recipe make(const Request& request) { return make_whole(Of, request); }

  static constexpr Kernel whole(std::string_view name, Tile tile, int group) {
    return {name, supports, cost, make, tile, group, Of.images};
  }

  static constexpr Kernel split(std::string_view name, Tile tile, int group) {
    return {name,
            [](const Request& request) { return supports_split(Of, request); },
            [](const Request& request) { return split_cost(Of, request); },
            [](const Request& request) { return make_split(Of, request); },
            tile,
            group,
            Of.images};
  }

  template <DType Floats = DType::float32>
  static constexpr Kernel decoded_first(std::string_view name, Tile tile, int group) {
    return dequantised<supports, cost, make, Floats>(name, tile, group, Of.images);
  }
};

}  // namespace nybble::gpu
