#include <algorithm>

#include "reference/operations.h"

namespace nybble::reference {

// The state is the last inputs, [taps - 1][C], the oldest first.
void run(const CachedConv& op, const Call& call) {
  const Input& x = call.inputs[CachedConv::kX];
  const Input& filters = call.inputs[CachedConv::kFilters];
  const Input* bias = call.optional(CachedConv::kBias);
  const int64_t channels = x.shape[1];
  const int64_t kept = filters.shape[0] - 1;
  for (int64_t row = 0; row < x.shape[0]; ++row) {
    float* const state = call.caches[call.inputs[CachedConv::kSequences].integer(row)]->state_of(op.layer);
    if (call.inputs[CachedConv::kPositions].integer(row) == 0) std::fill_n(state, kept * channels, 0.0f);
    for (int64_t channel = 0; channel < channels; ++channel) {
      const auto fresh = static_cast<float>(x.real(row * channels + channel));
      double sum = (bias != nullptr ? bias->real(channel) : 0) + fresh * filters.real(kept * channels + channel);
      for (int64_t tap = 0; tap < kept; ++tap) {
        const int64_t index = tap * channels + channel;
        sum += state[index] * filters.real(index);
        state[index] = tap + 1 < kept ? state[index + channels] : fresh;
      }
      call.outputs[0].set_real(row * channels + channel, sum);
    }
  }
}

// The state is [heads][V][K].
void run(const Recurrence& op, const Call& call) {
  const Input& keys = call.inputs[Recurrence::kKeys];
  const Input& values = call.inputs[Recurrence::kValues];
  const int64_t heads = values.shape[1];
  const int64_t size = keys.shape[2];
  for_each_position(values.shape, [&](int64_t index, const Shape& place) {
    const int64_t row = place[0];
    const int64_t head = place[1];
    float* const column = call.caches[call.inputs[Recurrence::kSequences].integer(row)]->state_of(op.layer) +
                          (head * values.shape[2] + place[2]) * size;
    if (call.inputs[Recurrence::kPositions].integer(row) == 0) std::fill_n(column, size, 0.0f);
    const int64_t key = (row * keys.shape[1] + op.key_head_of(head, heads, keys.shape[1])) * size;
    const double decay = call.inputs[Recurrence::kDecays].real(row * heads + head);

    double update = values.real(index);
    for (int64_t i = 0; op.has_delta_rule && i < size; ++i) update -= decay * keys.real(key + i) * column[i];
    update *= call.inputs[Recurrence::kStrengths].real(row * heads + head);
    double sum = 0;
    for (int64_t i = 0; i < size; ++i) {
      column[i] = static_cast<float>(decay * column[i] + keys.real(key + i) * update);
      sum += call.inputs[Recurrence::kQueries].real(key + i) * column[i];
    }
    call.outputs[0].set_real(index, sum);
  });
}

}  // namespace nybble::reference
