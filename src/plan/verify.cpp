#include "plan/verify.h"

#include <algorithm>
#include <stdexcept>

#include "base/error.h"
#include "base/shape.h"
#include "ir/infer.h"
#include "plan/chain.h"
#include "plan/step_form.h"

namespace nybble {
namespace {

constexpr int32_t kMostSymbols = 1 << 24;

void insist(bool holds, std::string_view fault) {
  if (!holds) fail("{}.", fault);
}

bool is_index(int64_t index, size_t count) { return index >= 0 && static_cast<size_t>(index) < count; }

// Two formulas may differ and yet be equal wherever the requirements hold, so only a proof counts against a plan.
class SizeJudge {
 public:
  // From here on, the typical values prove something only if they meet this.
  void assume(const Requirement& requirement) {
    trusts_typical_ = trusts_typical_ && requirement.condition.typical() != 0;
  }

  bool is_negative(const Dim& size) const { return (trusts_typical_ || size.is_constant()) && size.typical() < 0; }
  bool agree(const Dim& a, const Dim& b) const { return a == b || !(is_negative(a - b) || is_negative(b - a)); }
  bool agree(const Type& a, const Type& b) const {
    return a.dtype == b.dtype &&
           std::ranges::equal(a.shape, b.shape, [this](const Dim& x, const Dim& y) { return agree(x, y); });
  }

 private:
  bool trusts_typical_ = true;
};

void check_format(const WeightFormat& format, const Type& type) {
  const std::optional<Shape> shape = constant_values(type.shape);
  insist(shape && shape->size() >= 2, "its weights have no fixed shape");
  element_count(*shape);  // Throws if it is negative or vast.
  const WeightShape expected = {(*shape)[0], element_count(std::span(*shape).subspan(2)), (*shape)[1]};
  insist(format.shape == expected, "its packed weights have another shape");
  insist(format.code.has_kernels() && WeightCode::floats(format.scale.dtype).has_kernels() && format.scale.group >= 0 &&
             format.scale.groups_per_block >= 1 && format.scale.groups_per_block <= kMostGroupsPerBlock,
         "its weights have no known format");
}

size_t branch_count(const Op& op) {
  if (std::holds_alternative<If>(op)) return 2;
  return std::holds_alternative<Loop>(op) ? 1 : 0;
}

class PlanVerifier {
 public:
  PlanVerifier(const Program& program, const Plan& plan, Backends backends, SizeJudge sizes)
      : program_(program), plan_(plan), backends_(backends), is_filled_(plan.buffers.size()), sizes_(sizes) {}

  void run() {
    insist(!plan_.segments.empty(), "it has no segment");
    for (BufferId id = 0; id < std::ssize(plan_.buffers); ++id) check_buffer(id);
    for (size_t index = 0; index < plan_.inputs.size(); ++index) check_input(index);
    for (segment_ = 0; segment_ < std::ssize(plan_.segments); ++segment_) check_segment(plan_.segments[segment_]);
    for (size_t index = 0; index < plan_.outputs.size(); ++index) {
      const Use& use = plan_.outputs[index].use;
      insist(is_port(use, Space::output, index) && is_filled_[use.buffer], "an output is never written");
    }
  }

 private:
  bool is_last_segment() const { return segment_ + 1 == std::ssize(plan_.segments); }

  void check_symbols(std::span<const Dim> dims) const {
    for (const Dim& dim : dims) insist(dim.last_symbol() < program_.symbol_count, "a size has an unknown symbol");
  }

  void check_buffer(BufferId id) {
    const Buffer& buffer = plan_.buffers[id];
    check_symbols({&buffer.bytes, 1});
    if (buffer.space == Space::weights) {
      insist(is_index(buffer.index, program_.weights.size()), "a buffer's weights do not exist");
      insist(buffer.bytes == static_cast<int64_t>(program_.weights[buffer.index].byte_size()),
             "a buffer is not the size of its weights");
      is_filled_[id] = true;
    } else if (buffer.space == Space::input || buffer.space == Space::output) {
      const std::vector<PlanPort>& ports = buffer.space == Space::input ? plan_.inputs : plan_.outputs;
      insist(is_index(buffer.index, ports.size()) && ports[buffer.index].use.buffer == id,
             "a buffer's input or output does not exist");
    }
  }

  const Buffer& buffer_of(const Use& use) const {
    insist(is_index(use.buffer, plan_.buffers.size()), "a buffer does not exist");
    insist(use.type.shape.size() <= kMostAxes, "a tensor has too many axes");
    check_symbols(use.type.shape);
    return plan_.buffers[use.buffer];
  }

  // Of a use that is not of packed weights.
  const Buffer& fitting_buffer(const Use& use) const {
    const Buffer& buffer = buffer_of(use);
    const auto is_negative = [this](const Dim& size) { return sizes_.is_negative(size); };
    insist(std::ranges::none_of(use.type.shape, is_negative) && sizes_.agree(use.type.bytes(), buffer.bytes),
           "a tensor is not the size of its buffer");
    return buffer;
  }

  bool is_port(const Use& use, Space space, size_t index) const {
    const Buffer& buffer = fitting_buffer(use);
    return buffer.space == space && buffer.index == static_cast<int32_t>(index);
  }

  void check_input(size_t index) {
    const Use& use = plan_.inputs[index].use;
    insist(is_port(use, Space::input, index), "an input has another's buffer");
    is_filled_[use.buffer] = true;
  }

  void check_segment(const Segment& segment) {
    for (const Requirement& requirement : segment.requirements) {
      check_symbols({&requirement.condition, 1});
      for (const Dims& shape : requirement.shapes) check_symbols(shape);
      sizes_.assume(requirement);
    }
    const auto naming = [](const Step& step, const auto& check) {
      in_context(fmt::format("step '{}'", printable(step.name)), check);
    };
    for (const Step& step : segment.steps) naming(step, [&] { check_step(step); });
    insist(segment.ending.has_value() != is_last_segment(), "a segment has the wrong ending");
    insist(segment.branches.size() == (segment.ending ? branch_count(segment.ending->op) : 0),
           "a segment has the wrong number of branches");
    if (segment.ending) naming(*segment.ending, [&] { check_ending(*segment.ending, segment.branches); });
  }

  void check_reads(const Step& step) const {
    insist(is_well_formed(step), "its inputs do not suit its operation");
    insist(!step.weights || takes_weights(step.op), "its operation takes no weights");
    Op op = step.op;
    for_each_dim(op, [this](const Dim& dim) { check_symbols({&dim, 1}); });
    for (size_t index = 0; index < step.reads.size(); ++index) {
      const Use& use = step.reads[index];
      if (use.buffer == kAbsent) continue;
      const bool is_packed = step.weights && index == kWeightsInput;
      const Buffer& buffer = is_packed ? buffer_of(use) : fitting_buffer(use);
      insist(is_filled_[use.buffer], "it reads a buffer that nothing has written");
      insist(buffer.space != Space::arena || buffer.last_segment >= segment_, "it reads a buffer that has been freed");
      insist(!is_packed || buffer.space == Space::weights, "its packed weights are not weights");
      if (is_packed) check_format(*step.weights, use.type);
    }
  }

  void check_types(const Step& step) const {
    std::vector<const Type*> inputs;
    inputs.reserve(step.reads.size());
    for (const Use& use : step.reads) inputs.push_back(use.buffer == kAbsent ? nullptr : &use.type);
    std::vector<Requirement> assumed;
    Assumptions assumptions(assumed, step.name);
    const std::vector<Type> types = infer_types(step.op, inputs, assumptions);
    for (const Requirement& requirement : assumed)
      insist(!sizes_.is_negative(requirement.condition - 1), "its inputs' sizes do not suit it");
    insist(step.writes.size() <= types.size() && step.writes.empty() == types.empty(), "it has the wrong outputs");
    for (size_t index = 0; index < step.writes.size(); ++index) {
      const Use& use = step.writes[index];
      insist(use.buffer == kAbsent ? types.size() > 1 : sizes_.agree(use.type, types[index]),
             "an output does not have the type that its inputs give");
    }
  }

  void check_slice(const Slice& slice, const Dims& shape) const {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const Dim last_index = slice.sizes[axis] - 1;
      if (!sizes_.is_negative(Dim(0) - slice.sizes[axis])) continue;
      for (const Dim& index : {slice.starts[axis], slice.starts[axis] + last_index * slice.steps[axis]})
        insist(!sizes_.is_negative(index) && !sizes_.is_negative(shape[axis] - 1 - index), "it slices out of bounds");
    }
  }

  Choice check_method(const Step& step) const {
    const auto backend = std::ranges::find(backends_, step.backend, &Backend::name);
    insist(backend != backends_.end(), "its backend is not in use");
    const std::optional<Choice> choice = (*backend)->choose(step);
    insist(choice && choice->method == step.method, "its backend would not run it by its method");
    insist(!step.weights || plan_.buffers[step.reads[kWeightsInput].buffer].bytes == (*backend)->packed_bytes(step),
           "its packed weights have the wrong size");
    return *choice;
  }

  void check_write(const Step& step, size_t index, uint32_t overwritable_inputs) {
    const Use& use = step.writes[index];
    const Buffer& buffer = fitting_buffer(use);
    insist(buffer.space == Space::arena || (buffer.space == Space::output && is_last_segment()),
           "it writes a buffer that it may not");
    bool is_in_place = false;
    for (size_t input = 0; input < step.reads.size(); ++input) {
      if (step.reads[input].buffer != use.buffer) continue;
      is_in_place = true;
      insist(index == 0 && input < 32 && (overwritable_inputs >> input & 1) != 0 && buffer.space == Space::arena &&
                 step.reads[input].type == use.type,
             "it overwrites an input that it still needs");
    }
    insist(is_in_place || !is_filled_[use.buffer], "it writes a buffer that is already in use");
    insist(is_in_place || buffer.space != Space::arena || buffer.index == segment_,
           "it writes a buffer of another segment");
    is_filled_[use.buffer] = true;
  }

  void check_chain(const Step& step) {
    for (const Step& layer : step.layers) check_step(layer);
    const std::optional<Step> expected = chain_of(step.layers);
    insist(expected && expected->reads == step.reads && expected->writes == step.writes && !step.weights,
           "it is not the chain of its layers");
    check_method(step);
    for (const Step& layer : std::span(step.layers).first(step.layers.size() - 1)) {
      const BufferId handed = layer.writes[0].buffer;
      insist(std::ranges::count(step.reads, handed, &Use::buffer) == 0, "it reads a buffer that has no memory");
      is_filled_[handed] = false;
    }
  }

  void check_step(const Step& step) {
    if (std::holds_alternative<ConvChain>(step.op)) return check_chain(step);
    insist(step.layers.empty(), "its operation has no layers");
    insist(!defines_symbols(step.op), "it must end a segment");
    check_reads(step);
    for (const Use& use : step.writes) {
      if (use.buffer != kAbsent) buffer_of(use);
    }
    check_types(step);
    if (const auto* slice = std::get_if<Slice>(&step.op)) check_slice(*slice, step.reads[0].type.shape);
    if (const auto* formula = std::get_if<Formula>(&step.op)) {
      for (const Formula::Part& part : formula->parts) {
        if (const auto* slice = std::get_if<Slice>(&part.op))
          check_slice(*slice, step.reads[part.operands[0]].type.shape);
      }
    }
    const Choice choice = check_method(step);
    for (size_t index = 0; index < step.writes.size(); ++index) {
      if (step.writes[index].buffer != kAbsent) check_write(step, index, choice.overwritable_inputs);
    }
  }

  void check_branch(const Step& step, const Plan& branch) const {
    PlanVerifier(program_, branch, backends_, sizes_).run();
    insist(branch.inputs.size() + 1 == step.reads.size() && branch.outputs.size() == step.writes.size(),
           "a branch has the wrong inputs or outputs");
    for (size_t index = 0; index < branch.inputs.size(); ++index)
      insist(sizes_.agree(branch.inputs[index].use.type, step.reads[index + 1].type), "a branch takes another type");
    for (size_t index = 0; index < branch.outputs.size(); ++index)
      check_handed_over(branch.outputs[index].use.type, step.writes[index].type);
  }

  // The runtime gives a lone symbol its value.
  static void check_handed_over(const Type& given, const Type& declared) {
    const auto suits = [](const Dim& size, const Dim& wanted) { return wanted.as_symbol() || size == wanted; };
    insist(given.dtype == declared.dtype && std::ranges::equal(given.shape, declared.shape, suits),
           "a branch gives another type");
  }

  void check_loop(const Step& step, const Plan& body) const {
    PlanVerifier(program_, body, backends_, sizes_).run();
    const auto carried = static_cast<size_t>(std::get<Loop>(step.op).carried);
    insist(body.inputs.size() + 1 == step.reads.size() && body.outputs.size() == step.writes.size() + 1 &&
               carried <= step.writes.size(),
           "a loop has the wrong inputs or outputs");
    insist(step.reads[Loop::kLimit].type == Type{DType::int64} && body.inputs[0].use.type == Type{DType::int64} &&
               step.reads[Loop::kCondition].type == Type{DType::boolean} &&
               body.outputs[0].use.type == Type{DType::boolean},
           "a loop's count or condition has another type");
    for (size_t index = 1; index < body.inputs.size(); ++index)
      check_handed_over(step.reads[index + 1].type, body.inputs[index].use.type);
    for (size_t index = 0; index < step.writes.size(); ++index) {
      Type declared = step.writes[index].type;
      if (index < carried) {
        check_handed_over(body.outputs[index + 1].use.type, body.inputs[index + 1].use.type);
      } else {
        insist(declared.rank() > 0, "a loop's stack has no axis");
        declared.shape.erase(declared.shape.begin());
      }
      check_handed_over(body.outputs[index + 1].use.type, declared);
    }
  }

  void check_ending(const Step& step, const std::vector<Plan>& branches) {
    check_reads(step);
    if (const auto* sizes = std::get_if<ReadSizes>(&step.op)) {
      check_symbols(sizes->symbols);
      return check_types(step);
    }
    insist(defines_symbols(step.op), "it cannot end a segment");
    for (size_t index = 0; index < step.writes.size(); ++index) {
      const Use& use = step.writes[index];
      insist(is_port(use, Space::branch, index) && !is_filled_[use.buffer], "it writes a buffer that it may not");
      is_filled_[use.buffer] = true;
    }
    if (std::holds_alternative<Loop>(step.op)) return check_loop(step, branches[0]);
    insist(step.reads[0].type == Type{DType::boolean}, "its condition is not one boolean");
    for (const Plan& branch : branches) check_branch(step, branch);
  }

  const Program& program_;
  const Plan& plan_;
  Backends backends_;
  std::vector<bool> is_filled_;
  int32_t segment_ = 0;
  SizeJudge sizes_;
};

}  // namespace

void verify(const Program& program, Backends backends) {
  in_context("the plan is not valid", [&] {
    insist(program.symbol_count >= 0 && program.symbol_count <= kMostSymbols, "it has too many symbols");
    try {
      PlanVerifier(program, program.plan, backends, SizeJudge()).run();
      for (const NamedPlan& companion : program.companions)
        PlanVerifier(program, companion.plan, backends, SizeJudge()).run();
    } catch (const std::logic_error&) {
      // Inference asserts what no importer gets wrong.
      fail("a step's types do not suit its operation.");
    }
  });
}

}  // namespace nybble
