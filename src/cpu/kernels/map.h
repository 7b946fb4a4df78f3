#pragma once

#include <optional>

#include "cpu/methods.h"

namespace nybble::cpu {

// The routine for one Elementwise or Cast.
class Map {
 public:
  // `dtype` is that of the last operand. Nothing if the CPU has no routine.
  static std::optional<Map> find(const Formula::Part& part, DType dtype, const Routines& routines);

  void operator()(const MapRuns& runs) const;

 private:
  Elementwise op_{};
  DType from_ = DType::float32;
  DType to_ = DType::float32;
  // At most one of these. With none, it is a cast that has no vector routine.
  decltype(RowRoutines::elementwise) of_floats_ = nullptr;
  ExactMap exact_ = nullptr;
  CastRoutines::Cast cast_ = nullptr;
};

}  // namespace nybble::cpu
