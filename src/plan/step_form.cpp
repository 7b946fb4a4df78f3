#include "plan/step_form.h"

#include <algorithm>

namespace nybble {
namespace {

class StepForm {
 public:
  explicit StepForm(const std::vector<Use>& reads) : reads_(reads) {}

  bool operator()(const Elementwise& op) const { return takes(operand_count(op.function)); }
  bool operator()(const Cast& /*op*/) const { return takes(1); }
  bool operator()(const Reshape& /*op*/) const { return false; }  // It is never a step.
  bool operator()(const Transpose& /*op*/) const { return takes(1); }
  bool operator()(const Slice& op) const { return takes(1) && spans_x(op.starts, op.steps, op.sizes); }
  bool operator()(const Expand& /*op*/) const { return takes(1); }
  bool operator()(const Concat& op) const { return !reads_.empty() && takes(reads_.size()) && is_axis(op.axis); }
  bool operator()(const Pad& op) const { return takes(1, 2) && spans_x(op.before, op.after); }
  bool operator()(const Gather& op) const { return takes(2) && is_axis(op.axis); }
  bool operator()(const Scatter& /*op*/) const { return takes(3) && rank() == 2 && reads_[1].type.rank() == 1; }
  bool operator()(const Cumulate& /*op*/) const { return takes(1) && rank() == 3; }
  bool operator()(const TopIndices& /*op*/) const { return takes(1) && rank() == 2; }
  bool operator()(const Reinterpret& /*op*/) const { return takes(1); }
  bool operator()(const Recode& /*op*/) const { return takes(1, 2); }
  bool operator()(const Translate& /*op*/) const { return takes(2); }
  bool operator()(const Fourier& /*op*/) const { return takes(1) && rank() == 3; }
  bool operator()(const Random& /*op*/) const { return takes(0); }
  bool operator()(const Iota& /*op*/) const { return takes(0); }
  bool operator()(const Sizes& /*op*/) const { return takes(0); }
  bool operator()(const MatMul& /*op*/) const { return takes(2); }
  bool operator()(const Pool& /*op*/) const { return takes(1); }
  bool operator()(const Norm& /*op*/) const { return takes(1, Norm::kInputCount); }
  bool operator()(const Softmax& /*op*/) const { return takes(1); }
  bool operator()(const Lookup& /*op*/) const { return takes(2); }
  bool operator()(const If& /*op*/) const { return !reads_.empty() && takes(reads_.size()); }

  bool operator()(const Blend& op) const {
    return takes(Blend::kInputCount) && is_axis(op.axis) && reads_[Blend::kIndices].type.rank() == 2;
  }

  bool operator()(const Formula& op) const {
    if (!takes(reads_.size()) || op.parts.empty() || op.parts.size() > Formula::kMostParts) return false;
    auto known = std::ssize(reads_);
    for (const Formula::Part& part : op.parts) {
      if (!is_well_formed(part, known++)) return false;
    }
    return !std::holds_alternative<Slice>(op.parts.back().op);
  }

  bool operator()(const Conv& /*op*/) const {
    return takes(2, Conv::kInputCount) && has(Conv::kUnit) == has(Conv::kZero);
  }

  bool operator()(const Loop& op) const {
    return takes(reads_.size()) && op.carried >= 0 && op.carried <= std::ssize(reads_) - Loop::kFirstCarried;
  }

  bool operator()(const Suppress& /*op*/) const {
    return takes(Suppress::kInputCount) && reads_[Suppress::kScores].type.rank() == 3 &&
           reads_[Suppress::kMostOverlap].type.rank() == 0 && reads_[Suppress::kLeastScore].type.rank() == 0;
  }

  bool operator()(const Reduce& op) const {
    return takes(1) && op.first_axis >= 0 && op.axis_count >= 0 && op.axis_count <= rank() - op.first_axis;
  }

  bool operator()(const NormGradient& /*op*/) const {
    return takes(2, NormGradient::kInputCount) && has(NormGradient::kInverseDeviation);
  }

  bool operator()(const Attention& op) const {
    return takes(3, Attention::kInputCount) && has_heads() && std::min(op.behind, op.ahead) >= 0 &&
           std::max(op.behind, op.ahead) <= Attention::kAll &&
           (!has(Attention::kBias) || (!has(Attention::kKeyMask) && op.sees_all()));
  }

  bool operator()(const CachedAttention& op) const {
    const bool stores = op.shared_key_heads == 0;
    return takes(1, CachedAttention::kInputCount) && has_heads() && has(Attention::kKeys) == stores &&
           has(Attention::kValues) == stores && has(CachedAttention::kPositions) && has(CachedAttention::kSequences) &&
           (!has(CachedAttention::kEnds) || !has(CachedAttention::kBiases)) && op.layer >= 0 && op.window >= 0 &&
           op.shared_key_heads >= 0;
  }

  bool operator()(const CachedConv& op) const {
    return takes(2, CachedConv::kInputCount) && has_rank(CachedConv::kX, 2) && has_rank(CachedConv::kFilters, 2) &&
           has(CachedConv::kPositions) && has(CachedConv::kSequences) && op.layer >= 0;
  }

  bool operator()(const Recurrence& op) const {
    return takes(Recurrence::kInputCount) && rank() == 3 && has_rank(Recurrence::kValues, 3) && op.layer >= 0;
  }

  bool operator()(const Route& /*op*/) const { return takes(2) && rank() == 2; }

  bool operator()(const Experts& op) const {
    return takes(2, Experts::kInputCount) && rank() == 3 && has_rank(Experts::kWeights, 2) &&
           has_rank(Experts::kChoices, 2) && op.experts >= 1;
  }

  // Its layers are checked in its place.
  bool operator()(const ConvChain& /*op*/) const { return false; }

  bool operator()(const ReadSizes& op) const {
    return takes(1) && std::ranges::all_of(op.symbols, [](const Dim& dim) { return dim.as_symbol().has_value(); });
  }

 private:
  bool is_well_formed(const Formula::Part& part, int64_t known_operands) const {
    const auto* const map = std::get_if<Elementwise>(&part.op);
    const auto* const slice = std::get_if<Slice>(&part.op);
    const int64_t end = slice != nullptr ? std::ssize(reads_) : known_operands;
    if (std::ssize(part.operands) != (map != nullptr ? operand_count(map->function) : 1) ||
        std::ranges::any_of(part.operands, [end](int64_t operand) { return operand < 0 || operand >= end; }))
      return false;
    return slice == nullptr || (StepForm({reads_[part.operands[0]]})(*slice) && goes_forwards(*slice));
  }

  bool has_heads() const {
    const auto is_scalar = [](const Use& use) { return use.buffer != kAbsent && use.type.shape.empty(); };
    return std::ranges::none_of(reads_, is_scalar) && has(Attention::kCosines) == has(Attention::kSines);
  }

  bool has(size_t index) const { return index < reads_.size() && reads_[index].buffer != kAbsent; }
  bool has_rank(size_t index, int64_t rank) const { return has(index) && reads_[index].type.rank() == rank; }
  int64_t rank() const { return reads_[0].type.rank(); }
  bool is_axis(int64_t axis) const { return axis >= 0 && axis < rank(); }

  bool takes(size_t count) const { return takes(count, count); }
  bool takes(size_t needed, size_t most) const {
    for (size_t index = 0; index < needed; ++index) {
      if (!has(index)) return false;
    }
    return reads_.size() <= most;
  }

  template <class... Lists>
  bool spans_x(const Lists&... lists) const {
    return ((std::ssize(lists) == rank()) && ...);
  }

  const std::vector<Use>& reads_;
};

}  // namespace

bool is_well_formed(const Step& step) { return std::visit(StepForm(step.reads), step.op); }

}  // namespace nybble
