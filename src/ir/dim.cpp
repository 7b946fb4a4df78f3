#include "ir/dim.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "ir/flat_dims.h"

namespace nybble {
namespace {

enum class Kind : uint8_t { symbol, floor_div, min, max, broadcast };

// In doubles, which cannot overflow.
struct Range {
  double low = 0;
  double high = 0;
};

Range operator*(Range a, Range b) {
  constexpr double kHuge = 1e100;  // Keeps infinities, and so NaN, out of long products.
  const auto [low, high] = std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
  return {std::clamp(low, -kHuge, kHuge), std::clamp(high, -kHuge, kHuge)};
}

// Above 2^53 different integers share a double, so equal bounds prove nothing there.
bool is_never_below(Range a, Range b) { return a.low > b.high || (a.low == b.high && std::abs(a.low) < 0x1p53); }

[[noreturn]] void overflow() { fail("a size overflows 64 bits. Check the model's shapes and the inputs'."); }

int64_t add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) overflow();
  return sum;
}

int64_t multiply(int64_t a, int64_t b) {
  int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result)) overflow();
  return result;
}

int64_t divide_down(int64_t a, int64_t b) {
  if (b == 0) fail("a size is divided by zero. Check the model's shapes and the inputs'.");
  if (b == -1) return multiply(a, -1);
  return a / b - static_cast<int64_t>(a % b != 0 && (a < 0) != (b < 0));
}

uint64_t mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15;
  return (hash ^ hash >> 29) + 1;
}

}  // namespace

struct Dim::Atom {
  Kind kind = Kind::symbol;
  Dims operands;
  Range range;
  int last_symbol = -1;
  uint64_t hash = 0;  // Of the structure. It orders the canonical form.
  std::string name;
  int64_t typical = 1;

  bool operator==(const Atom& other) const {
    return this == &other ||
           (hash == other.hash && kind == other.kind && last_symbol == other.last_symbol && operands == other.operands);
  }
};

struct Dim::Term {
  int64_t coefficient = 1;
  std::vector<std::shared_ptr<const Atom>> factors;

  uint64_t hash() const {
    uint64_t result = 0;
    for (const auto& factor : factors) result = mix(result, factor->hash);
    return result;
  }

  bool is_like(const Term& other) const {
    return std::ranges::equal(factors, other.factors, [](const auto& a, const auto& b) { return *a == *b; });
  }
};

struct DimAlgebra {
  using Atom = Dim::Atom;
  using Term = Dim::Term;

  static std::span<const Term> terms(const Dim& dim) { return dim.terms_ ? *dim.terms_ : std::span<const Term>(); }

  // The constant is the term with no factors.
  static std::vector<Term> all_terms(const Dim& dim) {
    std::vector<Term> all(terms(dim).begin(), terms(dim).end());
    if (dim.constant_ != 0) all.push_back({dim.constant_, {}});
    return all;
  }

  static Dim sum(std::vector<Term> parts) {
    constexpr size_t kMostTerms = 4096;
    if (parts.size() > kMostTerms) fail("a size's formula is too long to follow. Export the model with fixed shapes.");
    for (Term& term : parts) std::ranges::sort(term.factors, {}, [](const auto& atom) { return atom->hash; });
    std::ranges::sort(parts, {}, &Term::hash);
    Dim result;
    std::vector<Term> merged;
    for (Term& term : parts) {
      if (term.factors.empty()) {
        result.constant_ = add(result.constant_, term.coefficient);
      } else if (!merged.empty() && merged.back().is_like(term)) {
        merged.back().coefficient = add(merged.back().coefficient, term.coefficient);
      } else {
        merged.push_back(std::move(term));
      }
    }
    std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
    if (!merged.empty()) result.terms_ = std::make_shared<const std::vector<Term>>(std::move(merged));
    return result;
  }

  static uint64_t hash(const Dim& dim) {
    uint64_t result = mix(0, dim.constant_);
    for (const Term& term : terms(dim)) result = mix(mix(result, term.coefficient), term.hash());
    return result;
  }

  static Range range(const Dim& dim) {
    Range total = {static_cast<double>(dim.constant_), static_cast<double>(dim.constant_)};
    for (const Term& term : terms(dim)) {
      Range part = {static_cast<double>(term.coefficient), static_cast<double>(term.coefficient)};
      for (const auto& factor : term.factors) part = part * factor->range;
      total = {total.low + part.low, total.high + part.high};
    }
    return total;
  }

  static Dim from_atom(Atom atom) { return sum({{1, {std::make_shared<const Atom>(std::move(atom))}}}); }

  static Dim symbol(int id, std::string name, Range range, int64_t typical) {
    return from_atom(
        {.range = range, .last_symbol = id, .hash = mix(1, id), .name = std::move(name), .typical = typical});
  }

  static Dim call(Kind kind, Dims operands, Range range) {
    if (kind != Kind::floor_div) std::ranges::sort(operands, {}, hash);
    Atom atom = {.kind = kind, .operands = std::move(operands), .range = range, .hash = mix(2, static_cast<int>(kind))};
    for (const Dim& operand : atom.operands) {
      atom.last_symbol = std::max(atom.last_symbol, operand.last_symbol());
      atom.hash = mix(atom.hash, hash(operand));
    }
    return from_atom(std::move(atom));
  }

  // The atom, if `dim` is one of this kind plus a constant.
  static const Atom* shifted_atom(const Dim& dim, Kind kind) {
    if (terms(dim).size() != 1) return nullptr;
    const Term& term = terms(dim).front();
    return term.coefficient == 1 && term.factors.size() == 1 && term.factors[0]->kind == kind ? term.factors[0].get()
                                                                                              : nullptr;
  }

  // The operands, if `dim` is a call of this kind; else `dim` alone.
  static Dims operands_of(const Dim& dim, Kind kind) {
    const Atom* atom = dim.constant_ == 0 ? shifted_atom(dim, kind) : nullptr;
    return atom != nullptr ? atom->operands : Dims{dim};
  }

  static bool is_operand(const Dim& operand, Kind kind, const Dim& call) {
    const Dims operands = operands_of(call, kind);
    return std::ranges::find(operands, operand) != operands.end();
  }

  static std::optional<Dim> divide_exactly(const Dim& dividend, const Term& divisor) {
    std::vector<Term> quotient = all_terms(dividend);
    for (Term& term : quotient) {
      const int64_t coefficient = divide_down(term.coefficient, divisor.coefficient);
      if (multiply(coefficient, divisor.coefficient) != term.coefficient) return std::nullopt;
      term.coefficient = coefficient;
      for (const auto& factor : divisor.factors) {
        const auto match = std::ranges::find_if(term.factors, [&](const auto& atom) { return *atom == *factor; });
        if (match == term.factors.end()) return std::nullopt;
        term.factors.erase(match);
      }
    }
    return sum(std::move(quotient));
  }

  // Takes the multiples out and merges nested divisions, so that two routes to one image size meet.
  static Dim divide_by_positive(const Dim& dividend, int64_t divisor) {
    const int64_t whole = divide_down(dividend.constant_, divisor);
    std::vector<Term> quotient = {{whole, {}}};
    std::vector<Term> remainder = {{add(dividend.constant_, multiply(whole, -divisor)), {}}};
    for (const Term& term : terms(dividend)) {
      if (term.coefficient % divisor == 0) {
        quotient.push_back({term.coefficient / divisor, term.factors});
      } else {
        remainder.push_back(term);
      }
    }
    const Dim rest = sum(std::move(remainder));
    if (rest.is_constant()) return sum(std::move(quotient));
    const Atom* inner = shifted_atom(rest, Kind::floor_div);
    if (inner != nullptr && inner->operands[1].is_constant()) {
      const Dim& inner_divisor = inner->operands[1];
      return sum(std::move(quotient)) +
             floor_div(inner->operands[0] + inner_divisor * rest.constant_, inner_divisor * divisor);
    }
    const auto scale = static_cast<double>(divisor);
    const Range bounds = {std::floor(range(rest).low / scale), std::floor(range(rest).high / scale)};
    return sum(std::move(quotient)) + call(Kind::floor_div, {rest, divisor}, bounds);
  }

  static int64_t constant(const Dim& dim) { return dim.constant_; }

  static std::string text(const Dim& dim, int depth) {
    constexpr std::array kNames = {"", "div", "min", "max", "broadcast"};
    if (dim.is_constant()) return std::to_string(dim.constant_);
    if (depth == 0) return "...";
    std::vector<std::string> parts;
    for (const Term& term : all_terms(dim)) {
      std::vector<std::string> factors;
      if (term.coefficient != 1 || term.factors.empty()) factors.push_back(std::to_string(term.coefficient));
      for (const auto& atom : term.factors) {
        std::vector<std::string> operands;
        for (const Dim& operand : atom->operands) operands.push_back(text(operand, depth - 1));
        factors.push_back(atom->kind == Kind::symbol ? atom->name
                                                     : fmt::format("{}({})", kNames[static_cast<size_t>(atom->kind)],
                                                                   fmt::join(operands, ", ")));
      }
      parts.push_back(fmt::to_string(fmt::join(factors, "*")));
    }
    return fmt::to_string(fmt::join(parts, " + "));
  }
};

Dim Dim::length_symbol(int id, std::string name, int64_t typical) {
  return DimAlgebra::symbol(id, std::move(name), {0, kLongestAxis}, typical);
}

Dim Dim::number_symbol(int id, std::string name) {
  return DimAlgebra::symbol(id, std::move(name), {-kLargestSizeRead, kLargestSizeRead}, 1);
}

int64_t Dim::value() const {
  NYBBLE_ASSERT(is_constant());
  return constant_;
}

std::optional<int> Dim::as_symbol() const {
  const Atom* atom = DimAlgebra::shifted_atom(*this, Kind::symbol);
  return atom != nullptr && constant_ == 0 ? std::optional(atom->last_symbol) : std::nullopt;
}

int Dim::last_symbol() const {
  int last = -1;
  for (const Term& term : DimAlgebra::terms(*this)) {
    for (const auto& factor : term.factors) last = std::max(last, factor->last_symbol);
  }
  return last;
}

int64_t Dim::typical() const {
  DimEvaluator evaluate({});
  evaluate.uses_typical_values_ = true;
  try {
    return evaluate(*this);
  } catch (const Error&) {
    return 1;  // The guesses do not suit the model, which is no fault of the model's.
  }
}

bool Dim::is_at_least(const Dim& other) const {
  if (is_constant() && other.is_constant()) return constant_ >= other.constant_;
  if (is_constant() || other.is_constant()) return is_never_below(DimAlgebra::range(*this), DimAlgebra::range(other));
  return DimAlgebra::is_operand(*this, Kind::min, other) || DimAlgebra::is_operand(other, Kind::max, *this) ||
         DimAlgebra::range(*this - other).low >= 0;
}

std::string Dim::text() const { return DimAlgebra::text(*this, 3); }

Dim operator+(const Dim& a, const Dim& b) {
  if (a.is_constant() || b.is_constant()) {
    Dim result = a.is_constant() ? b : a;
    result.constant_ = add(a.constant_, b.constant_);
    return result;
  }
  std::vector<Dim::Term> terms = DimAlgebra::all_terms(a);
  for (Dim::Term& term : DimAlgebra::all_terms(b)) terms.push_back(std::move(term));
  return DimAlgebra::sum(std::move(terms));
}

Dim operator*(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return multiply(a.constant_, b.constant_);
  std::vector<Dim::Term> terms;
  for (const Dim::Term& left : DimAlgebra::all_terms(a)) {
    for (Dim::Term& term : DimAlgebra::all_terms(b)) {
      term.coefficient = multiply(term.coefficient, left.coefficient);
      term.factors.insert(term.factors.end(), left.factors.begin(), left.factors.end());
      terms.push_back(std::move(term));
    }
  }
  return DimAlgebra::sum(std::move(terms));
}

bool operator==(const Dim& a, const Dim& b) {
  const auto same = [](const Dim::Term& x, const Dim::Term& y) {
    return x.coefficient == y.coefficient && x.is_like(y);
  };
  return a.constant_ == b.constant_ && std::ranges::equal(DimAlgebra::terms(a), DimAlgebra::terms(b), same);
}

Dim floor_div(const Dim& a, const Dim& b) {
  if (b.is_constant()) {
    if (a.is_constant() || b.constant_ == 0) return divide_down(a.constant_, b.constant_);
    return b.constant_ > 0 ? DimAlgebra::divide_by_positive(a, b.constant_) : floor_div(a * -1, b * -1);
  }
  if (a == b) return 1;
  if (const std::vector<Dim::Term> divisor = DimAlgebra::all_terms(b); divisor.size() == 1) {
    if (const std::optional<Dim> quotient = DimAlgebra::divide_exactly(a, divisor[0])) return *quotient;
  }
  const double largest = std::max(-DimAlgebra::range(a).low, DimAlgebra::range(a).high);
  return DimAlgebra::call(Kind::floor_div, {a, b}, {a.is_at_least(0) && b.is_at_least(0) ? 0 : -largest, largest});
}

Dim min(const Dim& a, const Dim& b) {
  if (a.is_at_least(b)) return b;
  if (b.is_at_least(a)) return a;
  const Range x = DimAlgebra::range(a);
  const Range y = DimAlgebra::range(b);
  return DimAlgebra::call(Kind::min, {a, b}, {std::min(x.low, y.low), std::min(x.high, y.high)});
}

Dim max(const Dim& a, const Dim& b) {
  if (a.is_at_least(b)) return a;
  if (b.is_at_least(a)) return b;
  const Range x = DimAlgebra::range(a);
  const Range y = DimAlgebra::range(b);
  return DimAlgebra::call(Kind::max, {a, b}, {std::max(x.low, y.low), std::max(x.high, y.high)});
}

Dim broadcast(const Dim& a, const Dim& b) {
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  if (a.is_constant() || b.is_constant()) return a.is_constant() ? a : b;
  // A length against its own prefix of a table, as with position embeddings.
  const auto is_capped = [](const Dim& capped, const Dim& length) {
    return DimAlgebra::is_operand(length, Kind::min, capped) &&
           DimAlgebra::operands_of(capped, Kind::min).size() == 2 &&
           std::ranges::any_of(DimAlgebra::operands_of(capped, Kind::min),
                               [&](const Dim& cap) { return cap != length && cap.is_at_least(1); });
  };
  if (is_capped(b, a)) return a;
  if (is_capped(a, b)) return b;
  Dims operands = DimAlgebra::operands_of(a, Kind::broadcast);
  for (const Dim& operand : DimAlgebra::operands_of(b, Kind::broadcast)) {
    if (!DimAlgebra::is_operand(operand, Kind::broadcast, a)) operands.push_back(operand);
  }
  const double high = std::max(DimAlgebra::range(a).high, DimAlgebra::range(b).high);
  return DimAlgebra::call(Kind::broadcast, std::move(operands), {0, high});
}

Dim is_less(const Dim& a, const Dim& b) {
  if (a.is_at_least(b)) return 0;
  if (a.is_constant() && a != INT64_MAX && b.is_at_least(a + 1)) return 1;
  return min(Dim(1), max(Dim(0), b - a));
}

Dim is_equal(const Dim& a, const Dim& b) { return Dim(1) - is_less(a, b) - is_less(b, a); }

Dim select(const Dim& condition, const Dim& if_true, const Dim& if_false) {
  return condition * if_true + (Dim(1) - condition) * if_false;
}

Dim ceil_div(const Dim& a, const Dim& b) {
  return b.is_at_least(1) ? floor_div(a + b - 1, b) : floor_div(a * -1, b) * -1;
}

Dim product(std::span<const Dim> dims) { return std::accumulate(dims.begin(), dims.end(), Dim(1), std::multiplies()); }

Dims to_dims(std::span<const int64_t> values) { return {values.begin(), values.end()}; }

std::optional<std::vector<int64_t>> constant_values(std::span<const Dim> dims) {
  std::vector<int64_t> values;
  for (const Dim& dim : dims) {
    if (!dim.is_constant()) return std::nullopt;
    values.push_back(dim.value());
  }
  return values;
}

std::string dims_text(std::span<const Dim> dims) {
  std::vector<std::string> parts;
  for (const Dim& dim : dims) parts.push_back(dim.text());
  return fmt::format("[{}]", fmt::join(parts, ", "));
}

int64_t DimEvaluator::operator()(const Dim& dim) {
  int64_t total = dim.constant_;
  for (const Dim::Term& term : DimAlgebra::terms(dim)) {
    int64_t part = term.coefficient;
    for (const auto& factor : term.factors) part = multiply(part, evaluate(*factor));
    total = add(total, part);
  }
  return total;
}

std::vector<int64_t> DimEvaluator::operator()(std::span<const Dim> dims) {
  std::vector<int64_t> values;
  values.reserve(dims.size());
  for (const Dim& dim : dims) values.push_back((*this)(dim));
  return values;
}

int64_t DimEvaluator::evaluate(const Dim::Atom& atom) {
  if (atom.kind == Kind::symbol) {
    if (uses_typical_values_) return atom.typical;
    NYBBLE_ASSERT(atom.last_symbol < std::ssize(symbols_));
    return symbols_[atom.last_symbol];
  }
  if (const auto found = known_.find(&atom); found != known_.end()) return found->second;
  const std::vector<int64_t> operands = (*this)(atom.operands);
  int64_t result = 1;
  if (atom.kind == Kind::floor_div) {
    result = divide_down(operands[0], operands[1]);
  } else if (atom.kind == Kind::broadcast) {
    for (const int64_t operand : operands) result = result == 1 ? operand : result;
  } else {
    result = atom.kind == Kind::min ? std::ranges::min(operands) : std::ranges::max(operands);
  }
  return known_[&atom] = result;
}

FlatDim DimFlattener::flatten(const Dim& dim) {
  const auto index_of = [this](const DimAlgebra::Atom& atom) {
    if (const auto known = by_address_.find(&atom); known != by_address_.end()) return known->second;
    FlatAtom flat = {static_cast<uint8_t>(atom.kind),
                     {},
                     atom.range.low,
                     atom.range.high,
                     atom.last_symbol,
                     atom.name,
                     atom.typical};
    for (const Dim& operand : atom.operands) flat.operands.push_back(flatten(operand));
    const auto [entry, is_new] = by_content_.try_emplace(flat, static_cast<int32_t>(atoms_.size()));
    if (is_new) atoms_.push_back(std::move(flat));
    return by_address_[&atom] = entry->second;
  };
  FlatDim flat = {DimAlgebra::constant(dim)};
  for (const DimAlgebra::Term& term : DimAlgebra::terms(dim)) {
    flat.terms.push_back({term.coefficient});
    for (const auto& factor : term.factors) flat.terms.back().atoms.push_back(index_of(*factor));
  }
  return flat;
}

void DimRestorer::add(const FlatAtom& atom) {
  const auto kind = static_cast<Kind>(atom.kind);
  const bool has_its_operands = kind == Kind::symbol      ? atom.operands.empty() && atom.last_symbol >= 0
                                : kind == Kind::broadcast ? atom.operands.size() >= 2
                                                          : atom.operands.size() == 2;
  if (kind > Kind::broadcast || !has_its_operands) fail("a stored size has a function that is not known.");
  Dims operands;
  for (const FlatDim& operand : atom.operands) operands.push_back(restore(operand));
  const Range range = {atom.low, atom.high};
  atoms_.push_back(kind == Kind::symbol ? DimAlgebra::symbol(atom.last_symbol, atom.name, range, atom.typical)
                                        : DimAlgebra::call(kind, std::move(operands), range));
}

Dim DimRestorer::restore(const FlatDim& flat) const {
  if (flat.terms.empty()) return flat.constant;
  std::vector<DimAlgebra::Term> terms;
  for (const FlatTerm& term : flat.terms) {
    terms.push_back({term.coefficient});
    for (const int32_t atom : term.atoms) {
      if (atom < 0 || atom >= std::ssize(atoms_)) fail("a stored size has a part that does not exist.");
      terms.back().factors.push_back(DimAlgebra::terms(atoms_[atom]).front().factors.front());
    }
  }
  return DimAlgebra::sum(std::move(terms)) + flat.constant;
}

}  // namespace nybble
