// Dims without pointers, for storing. What they share is listed once, so a formula's size stays linear in its depth.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "ir/dim.h"

namespace nybble {

struct FlatTerm {
  int64_t coefficient = 0;
  std::vector<int32_t> atoms;

  auto operator<=>(const FlatTerm&) const = default;
};

struct FlatDim {
  int64_t constant = 0;
  std::vector<FlatTerm> terms;

  auto operator<=>(const FlatDim&) const = default;
};

// A symbol, or a function of Dims that use only earlier atoms.
struct FlatAtom {
  uint8_t kind = 0;
  std::vector<FlatDim> operands;
  double low = 0;
  double high = 0;
  int32_t last_symbol = 0;
  std::string name;
  int64_t typical = 0;

  auto operator<=>(const FlatAtom&) const = default;
};

// The Dims must outlive it.
class DimFlattener {
 public:
  FlatDim flatten(const Dim& dim);
  const std::vector<FlatAtom>& atoms() const { return atoms_; }

 private:
  std::vector<FlatAtom> atoms_;
  std::unordered_map<const void*, int32_t> by_address_;
  std::map<FlatAtom, int32_t> by_content_;
};

// Both throw for what no DimFlattener gives.
class DimRestorer {
 public:
  void add(const FlatAtom& atom);
  Dim restore(const FlatDim& flat) const;

 private:
  Dims atoms_;
};

}  // namespace nybble
