// Element-wise operations and casts, alone or as a Formula. A block of elements goes through all the parts while it is
// in the level-1 cache. Results wait in registers, which are each a block of scratch.
#include <algorithm>
#include <array>
#include <set>

#include "cpu/kernels/block_copier.h"
#include "cpu/kernels/kernels.h"
#include "cpu/kernels/map.h"
#include "cpu/kernels/strided_loop.h"
#include "ir/indexing.h"

namespace nybble::cpu {
namespace {

constexpr int64_t kRegisterBytes = 8192;
// Shorter runs would leave lanes idle, as a pixel's three channels do.
constexpr int64_t kShortestRun = 32;

std::optional<Formula> as_formula(const Op& op) {
  if (const auto* formula = std::get_if<Formula>(&op)) return *formula;
  if (const auto* cast = std::get_if<Cast>(&op)) return Formula{{{*cast, {0}}}};
  const auto* map = std::get_if<Elementwise>(&op);
  if (map == nullptr) return std::nullopt;
  Shape operands = {0, 1, 2};
  operands.resize(operand_count(map->function));
  return Formula{{{*map, operands}}};
}

bool is_slice(const Formula::Part& part) { return std::holds_alternative<Slice>(part.op); }

class FormulaLaunch final : public Launch {
 public:
  FormulaLaunch(const Problem& problem, const Formula& formula, const Target& target)
      : dtypes_(formula.operand_dtypes(dtypes_of(problem))),
        places_(dtypes_.size()),
        loop_(problem.outputs[0].shape, place_inputs(problem, formula, target),
              2.0 / static_cast<double>(formula.parts.size()), problem.threads,
              formula.parts.size() == 1 ? StridedLoop::kBlockElements : kRegisterBytes / widest_bytes()),
        scratch_(problem.threads) {
    place_copies();
    place_results(formula, target);
    register_bytes_ = round_up(loop_.first_block().rows * loop_.first_block().count * widest_bytes(), kAlignment);
    registers_ = scratch_.add_private<std::byte>(static_cast<int64_t>(register_count_) * register_bytes_);
    scratch_.set_task_count(loop_.tasks());
  }

  int64_t scratch_bytes() const override { return scratch_.bytes(); }

  void run(const Arguments& arguments) const override {
    loop_.run(
        [&](const Block& block, int slot) { run_block(arguments, block, scratch_.get(arguments, registers_, slot)); });
  }

 private:
  using Block = StridedLoop::Block;

  // Where an operand is read.
  struct Place {
    enum class Kind : uint8_t { unused, scalar, array, in_register };
    Kind kind = Kind::unused;
    size_t index = 0;  // Of the input, the register, or the loop's array, of which 0 is the output.
    int64_t element_bytes = 0;
  };

  // An input, or a slice of one, that the loop walks.
  struct Array {
    size_t input;
    int64_t offset;
    BlockCopier copier;
  };

  struct Instruction {
    Map map;
    std::array<Place, 3> operands;
    Place result;
    bool is_one_run = false;
  };

  static std::vector<DType> dtypes_of(const Problem& problem) {
    std::vector<DType> dtypes;
    dtypes.reserve(problem.inputs.size());
    for (const Operand& input : problem.inputs) dtypes.push_back(input.dtype);
    return dtypes;
  }

  int64_t bytes_of(size_t operand) const { return static_cast<int64_t>(size_of(dtypes_[operand])); }

  int64_t widest_bytes() const {
    return static_cast<int64_t>(size_of(std::ranges::max(dtypes_, {}, [](DType dtype) { return size_of(dtype); })));
  }

  // Gives the strides of the output and of each array.
  std::vector<Shape> place_inputs(const Problem& problem, const Formula& formula, const Target& target) {
    const Shape& shape = problem.outputs[0].shape;
    std::vector<Shape> strides = {dense_strides(shape)};
    const auto add_array = [&](size_t operand, size_t input, StridedView view) {
      places_[operand] = {Place::Kind::array, strides.size(), bytes_of(operand)};
      arrays_.push_back({input, view.offset, BlockCopier(bytes_of(operand), target)});
      view.strides.insert(view.strides.begin(), shape.size() - view.strides.size(), 0);
      strides.push_back(std::move(view.strides));
    };
    const auto place = [&](size_t operand) {
      if (places_[operand].kind != Place::Kind::unused) return;
      if (operand < problem.inputs.size()) {
        const Operand& input = problem.inputs[operand];
        if (input.size != 1) return add_array(operand, operand, {0, broadcast_strides(input.shape, shape.size())});
        places_[operand] = {Place::Kind::scalar, operand, bytes_of(operand)};
      } else if (const Formula::Part& part = formula.parts[operand - problem.inputs.size()]; is_slice(part)) {
        const Shape& whole = problem.inputs[part.operands[0]].shape;
        add_array(operand, part.operands[0], strided_view(std::get<Slice>(part.op), whole, whole.size()).value());
      }
    };
    for (const Formula::Part& part : formula.parts) {
      if (!is_slice(part)) std::ranges::for_each(part.operands, place);
    }
    return strides;
  }

  // A routine takes runs whose elements are neighbours, or all the same. Short ones that it cannot take as a single
  // long one are also worth copying.
  void place_copies() {
    const Block& block = loop_.first_block();
    const bool are_runs_short = block.count < kShortestRun && block.rows > 2;
    for (Place& place : places_) {
      if (place.kind != Place::Kind::array) continue;
      const int64_t step = block.steps[place.index];
      if (step <= 1 && (!are_runs_short || block.row_strides[place.index] == step * block.count)) continue;
      copies_.emplace_back(place.index, register_count_);
      place = {Place::Kind::in_register, register_count_++, place.element_bytes};
    }
  }

  void place_results(const Formula& formula, const Target& target) {
    const size_t input_count = dtypes_.size() - formula.parts.size();
    std::vector<size_t> last_reader(dtypes_.size());
    for (size_t index = 0; index < formula.parts.size(); ++index) {
      for (const int64_t operand : formula.parts[index].operands) last_reader[operand] = index;
    }
    std::set<size_t> free_registers;
    for (size_t index = 0; index < formula.parts.size(); ++index) {
      const Formula::Part& part = formula.parts[index];
      if (is_slice(part)) continue;
      Place& result = places_[input_count + index];
      result = {Place::Kind::array, 0, bytes_of(input_count + index)};
      if (index + 1 < formula.parts.size()) {
        result.kind = Place::Kind::in_register;
        result.index =
            free_registers.empty() ? register_count_++ : free_registers.extract(free_registers.begin()).value();
      }
      Instruction instruction = {Map::find(part, dtypes_[part.operands.back()], target.routines).value(), {}, result};
      for (size_t i = 0; i < part.operands.size(); ++i) {
        const Place& operand = instruction.operands[i] = places_[part.operands[i]];
        if (operand.kind == Place::Kind::in_register && last_reader[part.operands[i]] == index)
          free_registers.insert(operand.index);
      }
      if (part.operands.size() == 1) instruction.operands[1] = instruction.operands[0];
      instruction.is_one_run = is_one_run(instruction);
      instructions_.push_back(instruction);
    }
  }

  // Whether every run of each operand follows the one before, so that a block is one long run.
  bool is_one_run(const Instruction& instruction) const {
    const Block& block = loop_.first_block();
    const auto runs_on = [&](const Place& place) {
      return place.kind != Place::Kind::array ||
             block.row_strides[place.index] == block.steps[place.index] * block.count;
    };
    return runs_on(instruction.result) && std::ranges::all_of(instruction.operands, runs_on);
  }

  void run_block(const Arguments& arguments, const Block& block, std::byte* registers) const {
    const auto first_of = [&](size_t index) {
      const Array& array = arrays_[index - 1];
      return arguments.inputs[array.input] + (array.offset + block.offsets[index]) * array.copier.element_bytes();
    };
    for (const auto& [index, copy] : copies_) {
      arrays_[index - 1].copier({block.rows, block.count, block.row_strides[index], block.steps[index], block.count, 1},
                                first_of(index), registers + copy * register_bytes_);
    }
    // Member by member, since copying a record that has just been written would stall.
    const auto find = [&](const Place& place, MapRuns::Operand& view) {
      if (place.kind == Place::Kind::array) {
        view.first = first_of(place.index);
        view.stride = block.row_strides[place.index] * place.element_bytes;
        view.repeats = block.steps[place.index] == 0;
        return;
      }
      view.repeats = place.kind == Place::Kind::scalar;
      view.first = view.repeats ? arguments.inputs[place.index] : registers + place.index * register_bytes_;
      view.stride = view.repeats ? 0 : block.count * place.element_bytes;
    };

    MapRuns runs{};
    for (const Instruction& instruction : instructions_) {
      const Place& result = instruction.result;
      const bool is_output = result.kind == Place::Kind::array;
      runs.rows = instruction.is_one_run ? 1 : block.rows;
      runs.count = instruction.is_one_run ? block.rows * block.count : block.count;
      runs.y = is_output ? arguments.outputs[0] + block.offsets[0] * result.element_bytes
                         : registers + result.index * register_bytes_;
      runs.y_stride = (is_output ? block.row_strides[0] : block.count) * result.element_bytes;
      find(instruction.operands[0], runs.operands[0]);
      find(instruction.operands[1], runs.operands[1]);
      if (instruction.operands[2].kind != Place::Kind::unused) find(instruction.operands[2], runs.operands[2]);
      instruction.map(runs);
    }
  }

  std::vector<DType> dtypes_;  // Of each operand, as is the next.
  std::vector<Place> places_;
  std::vector<Array> arrays_;
  StridedLoop loop_;
  std::vector<std::pair<size_t, size_t>> copies_;  // An array, and the register that a block of it is first copied to.
  std::vector<Instruction> instructions_;
  size_t register_count_ = 0;
  int64_t register_bytes_ = 0;
  Scratch scratch_;
  Scratch::Private<std::byte> registers_;
};

}  // namespace

bool supports_formula(const Step& step, const Target& target) {
  const std::optional<Formula> formula = as_formula(step.op);
  if (!formula) return false;
  std::vector<DType> dtypes;
  dtypes.reserve(step.reads.size());
  for (const Use& use : step.reads) dtypes.push_back(use.type.dtype);
  dtypes = formula->operand_dtypes(dtypes);
  std::set<size_t> arrays;
  for (const Formula::Part& part : formula->parts) {
    if (is_slice(part)) continue;
    if (!Map::find(part, dtypes[part.operands.back()], target.routines)) return false;
    for (const size_t operand : part.operands) {
      const size_t inputs = step.reads.size();
      if (operand < inputs ? product(step.reads[operand].type.shape) != 1 : is_slice(formula->parts[operand - inputs]))
        arrays.insert(operand);
    }
  }
  return arrays.size() <= Formula::kMostArrays;
}

LaunchPtr bind_formula(const Problem& problem, const Target& target) {
  return std::make_unique<FormulaLaunch>(problem, as_formula(problem.op).value(), target);
}

}  // namespace nybble::cpu
