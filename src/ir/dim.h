#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

namespace nybble {

// No axis of an input is longer. Knowing so lets min(length, INT32_MAX), a common "to the end", simplify.
constexpr int64_t kLongestAxis = INT32_MAX;
// Sizes read from tensors are clamped to this, so that arithmetic on an INT64_MAX "to the end" cannot overflow.
constexpr int64_t kLargestSizeRead = int64_t{1} << 40;

// An integer that may depend on symbols, such as a batch size. It is a polynomial over symbols and a few functions of
// other Dims, in a canonical form: equal Dims are equal for all values of the symbols. Unequal ones may be too.
class Dim {
 public:
  Dim(int64_t value = 0) : constant_(value) {}  // NOLINT(google-explicit-constructor)

  // The length of an axis, with a guess at its usual value.
  static Dim length_symbol(int id, std::string name, int64_t typical);
  // A number read from a tensor, which may be negative.
  static Dim number_symbol(int id, std::string name);

  bool is_constant() const { return terms_ == nullptr; }
  // Only for a constant.
  int64_t value() const;
  // The id, if this is a symbol and nothing more.
  std::optional<int> as_symbol() const;
  // The highest id that this depends on; -1 for a constant.
  int last_symbol() const;

  // The value when every symbol has its typical one: a guess for choices that must be made before sizes are known.
  int64_t typical() const;

  // Whether this holds for all values of the symbols, as far as their ranges show.
  bool is_at_least(const Dim& other) const;

  std::string text() const;

  // Arithmetic throws on overflow.
  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a, const Dim& b) { return a + b * -1; }
  friend bool operator==(const Dim& a, const Dim& b);

  friend Dim floor_div(const Dim& a, const Dim& b);
  friend Dim min(const Dim& a, const Dim& b);
  friend Dim max(const Dim& a, const Dim& b);
  // The size that two broadcast to, supposing that they can.
  friend Dim broadcast(const Dim& a, const Dim& b);

 private:
  friend class DimEvaluator;
  friend struct DimAlgebra;
  struct Atom;
  struct Term;

  int64_t constant_;
  std::shared_ptr<const std::vector<Term>> terms_;
};

using Dims = std::vector<Dim>;

// Conditions are Dims that are 0 or 1.
Dim is_less(const Dim& a, const Dim& b);
Dim is_equal(const Dim& a, const Dim& b);
Dim select(const Dim& condition, const Dim& if_true, const Dim& if_false);

Dim ceil_div(const Dim& a, const Dim& b);
Dim product(std::span<const Dim> dims);

Dims to_dims(std::span<const int64_t> values);
// Nothing if some Dim is not constant.
std::optional<std::vector<int64_t>> constant_values(std::span<const Dim> dims);
// "[batch, 3, 224, 224]"
std::string dims_text(std::span<const Dim> dims);

// Computes Dims for given values of the symbols, each shared part once. The Dims must outlive it.
class DimEvaluator {
 public:
  explicit DimEvaluator(std::span<const int64_t> symbols) : symbols_(symbols) {}

  int64_t operator()(const Dim& dim);
  std::vector<int64_t> operator()(std::span<const Dim> dims);

 private:
  friend class Dim;
  int64_t evaluate(const Dim::Atom& atom);

  std::span<const int64_t> symbols_;
  bool uses_typical_values_ = false;
  std::unordered_map<const Dim::Atom*, int64_t> known_;
};

}  // namespace nybble
