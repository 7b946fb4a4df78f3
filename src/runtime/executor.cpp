#include "runtime/executor.h"

#include <algorithm>
#include <chrono>

#include "base/cancellation.h"
#include "base/elements.h"
#include "base/error.h"
#include "base/shape.h"
#include "runtime/binder.h"
#include "runtime/device/device_session.h"

namespace nybble::runtime {
namespace {

constexpr size_t kMostBindings = 32;

}  // namespace

Executor::Executor(const Plan& plan, RunState& state)
    : plan_(plan), state_(state), segments_(plan.segments.size()), addresses_(plan.buffers.size()) {
  if (DeviceModel* device = state.binder != nullptr ? state.binder->device() : nullptr;
      device != nullptr && !state.device)
    state.device = std::make_shared<DeviceSession>(*device);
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

// Another thread may be making the session release its recordings.
Executor::~Executor() {
  if (!state_.device) return;
  const std::scoped_lock lock(state_.device->mutex());
  segments_.clear();
}

BoundSegment Executor::bind(size_t segment) const {
  if (state_.binder == nullptr) return bind_segment(plan_, segment, state_.symbols, state_.backends, state_.threads);
  BoundSegment bound = state_.binder->bind(state_.program, plan_, segment, state_.symbols, state_.threads);
  int64_t needed = held_bytes(state_.program) + bound.all_arena_bytes() + bound.port_bytes;
  for (size_t earlier = 0; earlier < segment; ++earlier)
    needed += segments_[earlier].bindings.front().segment.arena_bytes;
  if (!state_.is_admitted) state_.binder->admit(needed, kSmallerInputsRemedy);
  return bound;
}

std::byte* Executor::reserve_arena(size_t segment, int64_t bytes) {
  GrowingBuffer& arena = segments_[segment].arena;
  if (state_.binder != nullptr) state_.binder->make_way_for([&] { arena.reserve(bytes); });
  return arena.reserve(bytes);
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
  return bindings.front();
}

Executor::Binding& Executor::binding_on_device(size_t segment) {
  DeviceModel& model = state_.device->model();
  while (true) {
    SegmentState& state = segments_[segment];
    if (const uint64_t retreats = model.retreats(); std::exchange(state.retreats, retreats) != retreats)
      state.bindings.clear();
    Binding& binding = binding_for(segment);
    if (!binding.replay) binding.replay = state_.device->make_replay();
    try {
      state_.device->prepare(*binding.replay, state_.program, plan_, binding.segment, state_.caches);
      return binding;
    } catch (const DeviceError& error) {
      model.retreat(error);
    }
  }
}

void Executor::run(std::span<const std::byte* const> inputs, OutputMemory output_memory) {
  if (!state_.device) return run_segments(inputs, output_memory);
  const std::scoped_lock session_lock(state_.device->mutex());
  std::unique_lock kv_lock(state_.device->model().kv_mutex(), std::defer_lock);
  if (!state_.caches.empty() && state_.device->model().keeps_kv()) kv_lock.lock();
  try {
    run_segments(inputs, output_memory);
  } catch (const DeviceError& error) {
    fail("{}. Try again, or use --backend cpu.", error.what());
  }
}

void Executor::run_segments(std::span<const std::byte* const> inputs, OutputMemory output_memory) {
  for (size_t i = 0; i < inputs.size(); ++i) addresses_[plan_.inputs[i].use.buffer] = const_cast<std::byte*>(inputs[i]);
  for (size_t index = 0; index < segments_.size(); ++index) {
    Binding& binding = state_.device ? binding_on_device(index) : binding_for(index);
    const BoundSegment& bound = binding.segment;
    std::byte* const arena = reserve_arena(index, bound.arena_bytes);
    for (const Placement& placement : bound.placements) addresses_[placement.buffer] = arena + placement.offset;
    for (size_t i = 0; i < bound.output_shapes.size(); ++i)
      addresses_[plan_.outputs[i].use.buffer] = output_memory(i, bound.output_shapes[i]);
    if (!binding.has_run && state_.binder != nullptr)
      state_.binder->attach_copies(state_.program, plan_, binding.segment);
    binding.has_run = true;  // Not before, so that a run that is cancelled meanwhile leaves the copies to the next.

    run_steps(binding, arena);
    if (const std::optional<Step>& ending = plan_.segments[index].ending) end_segment(*ending, segments_[index]);
  }
}

void Executor::run_steps(const Binding& binding, std::byte* arena) {
  const BoundSegment& bound = binding.segment;
  size_t stage = 0;
  for (size_t next = 0; next < bound.steps.size();) {
    Cancellation::current().check();
    if (stage < bound.device.stages.size() && bound.device.stages[stage].first_step == next) {
      state_.device->run(*binding.replay, bound, stage, addresses_, state_.observer);
      next = bound.device.stages[stage++].end_step;
    } else {
      run_step(bound.steps[next++], arena);
    }
  }
}

Arguments Executor::gather(const Step& step, Operands& operands) const {
  const auto address = [this](const Use& use) { return use.buffer == kAbsent ? nullptr : addresses_[use.buffer]; };
  if (operands.reads.size() < step.reads.size()) operands.reads.resize(step.reads.size());
  if (operands.writes.size() < step.writes.size()) operands.writes.resize(step.writes.size());
  return {
      .inputs = {operands.reads.begin(), std::ranges::transform(step.reads, operands.reads.begin(), address).out},
      .outputs = {operands.writes.begin(), std::ranges::transform(step.writes, operands.writes.begin(), address).out}};
}

void Executor::run_step(const BoundStep& bound, std::byte* arena) {
  using Clock = std::chrono::steady_clock;
  Arguments arguments = gather(*bound.step, operands_);
  arguments.scratch = arena + bound.scratch_offset;
  arguments.caches = state_.caches;
  for (size_t index = bound.joined.size(); index-- > 0;) {
    Arguments& joined = joined_arguments_[index] = gather(*bound.joined[index].step, joined_operands_[index]);
    joined.scratch = arguments.scratch;
    joined.next = std::exchange(arguments.next, &joined);
  }

  const Clock::time_point start = state_.observer ? Clock::now() : Clock::time_point();
  try {
    const std::shared_ptr<const std::byte> copy = bound.weights_copy.lock();
    arguments.weights_copy = copy.get();
    bound.kernel.launch->run(arguments);
  } catch (const Error& error) {
    fail("node '{}': {}", printable(bound.step->name), error.what());
  }
  if (state_.observer) state_.observer(bound, std::chrono::duration<double>(Clock::now() - start).count());
}

void Executor::end_segment(const Step& step, SegmentState& state) {
  const std::span<const std::byte* const> reads = gather(step, operands_).inputs;
  if (std::holds_alternative<ReadSizes>(step.op)) return read_sizes(step);
  if (!state.loop) return take_branch(step, state);
  state.loop->run(reads, state_.symbols, [&](std::span<const std::byte* const> inputs, OutputMemory outputs) {
    state.branches[0].run_segments(inputs, outputs);
  });
  for (size_t index = 0; index < step.writes.size(); ++index)
    addresses_[step.writes[index].buffer] = state.loop->output(index);
}

void Executor::read_sizes(const Step& step) {
  const Dims& symbols = std::get<ReadSizes>(step.op).symbols;
  for (int64_t i = 0; i < std::ssize(symbols); ++i) {
    state_.symbols[symbols[i].as_symbol().value()] =
        std::clamp(load_integer(DType::int64, operands_.reads[0], i), -kLargestSizeRead, kLargestSizeRead);
  }
}

void Executor::take_branch(const Step& step, SegmentState& state) {
  Executor& branch = state.branches[*operands_.reads[0] != std::byte{0} ? 0 : 1];
  branch.run_segments(std::span(operands_.reads).subspan(1, step.reads.size() - 1),
                      [&](size_t index, const Shape& shape) {
                        const Use& use = step.writes[index];
                        give_sizes(use.type.shape, shape, state_.symbols);
                        return addresses_[use.buffer] = state.branch_outputs[index].reserve(
                                   element_count(shape) * static_cast<int64_t>(size_of(use.type.dtype)));
                      });
}

}  // namespace nybble::runtime
