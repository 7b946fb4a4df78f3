#include "runtime/executor.h"

#include <algorithm>

#include "base/elements.h"
#include "base/shape.h"

namespace nybble::runtime {
namespace {

constexpr size_t kMostBindings = 32;

}  // namespace

Executor::Executor(const Plan& plan, RunState& state)
    : plan_(plan), state_(state), segments_(plan.segments.size()), addresses_(plan.buffers.size()) {
  for (size_t id = 0; id < plan.buffers.size(); ++id) {
    const Buffer& buffer = plan.buffers[id];
    // No step declares a write to weights or inputs, so one table can hold every address.
    if (buffer.space == Space::weights)
      addresses_[id] = const_cast<std::byte*>(state.program.weights[buffer.index].data());
  }
  for (size_t index = 0; index < segments_.size(); ++index) {
    const Segment& segment = plan.segments[index];
    for (const Plan& branch : segment.branches) segments_[index].branches.emplace_back(branch, state);
    if (!segment.ending) continue;
    if (std::holds_alternative<Loop>(segment.ending->op)) {
      segments_[index].loop.emplace(*segment.ending, segment.branches[0]);
    } else {
      segments_[index].branch_outputs.resize(segment.ending->writes.size());
    }
  }
}

BoundSegment Executor::bind(size_t segment) const {
  BoundSegment bound = state_.platform.bind(state_.program, plan_, segment, state_.symbols, state_.threads);
  int64_t needed = held_bytes(state_.program) + bound.all_arena_bytes() + bound.port_bytes;
  for (size_t earlier = 0; earlier < segment; ++earlier)
    needed += segments_[earlier].bindings.front().segment.arena_bytes;
  if (!state_.is_admitted) state_.platform.admit(needed, kSmallerInputsRemedy);
  return bound;
}

Executor::Binding& Executor::binding_for(size_t segment) {
  std::vector<Binding>& bindings = segments_[segment].bindings;
  auto found = std::ranges::find(bindings, state_.symbols, &Binding::symbols);
  if (found == bindings.end()) {
    Binding binding = {state_.symbols, bind(segment)};
    if (bindings.size() == kMostBindings) bindings.pop_back();
    found = bindings.insert(bindings.end(), std::move(binding));
  }
  std::rotate(bindings.begin(), found, found + 1);
  if (state_.steps->reserve(bindings.front().segment)) return bindings.front();
  bindings.erase(bindings.begin());
  return binding_for(segment);
}

void Executor::run(std::span<const std::byte* const> inputs, OutputMemory output_memory) {
  for (size_t i = 0; i < inputs.size(); ++i) addresses_[plan_.inputs[i].use.buffer] = const_cast<std::byte*>(inputs[i]);
  for (size_t index = 0; index < segments_.size(); ++index) {
    Binding& binding = binding_for(index);
    const BoundSegment& bound = binding.segment;
    GrowingBuffer& arena = segments_[index].arena;
    state_.platform.make_way_for([&] { arena.reserve(bound.arena_bytes); });
    for (const Placement& placement : bound.placements) addresses_[placement.buffer] = arena.data() + placement.offset;
    for (size_t i = 0; i < bound.output_shapes.size(); ++i)
      addresses_[plan_.outputs[i].use.buffer] = output_memory(i, bound.output_shapes[i]);
    if (!binding.has_run) state_.platform.attach_copies(state_.program, plan_, binding.segment);
    binding.has_run = true;  // Not before, so that a run that is cancelled meanwhile leaves the copies to the next.

    state_.steps->run(bound, {state_.program, plan_, addresses_, arena.data(), state_.caches, state_.observer},
                      binding.replay);
    if (const std::optional<Step>& ending = plan_.segments[index].ending) end_segment(*ending, segments_[index]);
  }
}

void Executor::end_segment(const Step& step, SegmentState& state) {
  find_addresses(step.reads, addresses_, reads_);
  if (std::holds_alternative<ReadSizes>(step.op)) return read_sizes(step);
  if (!state.loop) return take_branch(step, state);
  state.loop->run(reads_, state_.symbols, [&](std::span<const std::byte* const> inputs, OutputMemory outputs) {
    state.branches[0].run(inputs, outputs);
  });
  for (size_t index = 0; index < step.writes.size(); ++index)
    addresses_[step.writes[index].buffer] = state.loop->output(index);
}

void Executor::read_sizes(const Step& step) {
  const Dims& symbols = std::get<ReadSizes>(step.op).symbols;
  for (int64_t i = 0; i < std::ssize(symbols); ++i) {
    state_.symbols[symbols[i].as_symbol().value()] =
        std::clamp(load_integer(DType::int64, reads_[0], i), -kLargestSizeRead, kLargestSizeRead);
  }
}

void Executor::take_branch(const Step& step, SegmentState& state) {
  Executor& branch = state.branches[*reads_[0] != std::byte{0} ? 0 : 1];
  branch.run(std::span(reads_).subspan(1), [&](size_t index, const Shape& shape) {
    const Use& use = step.writes[index];
    give_sizes(use.type.shape, shape, state_.symbols);
    return addresses_[use.buffer] = state.branch_outputs[index].reserve(element_count(shape) *
                                                                        static_cast<int64_t>(size_of(use.type.dtype)));
  });
}

}  // namespace nybble::runtime
