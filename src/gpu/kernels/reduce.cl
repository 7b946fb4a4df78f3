// LANES work-items share each output. With OPERATION, which is + or *, they add or multiply as the type TOTAL, from
// IDENTITY. Otherwise they seek the extreme by the comparison BEATS, and give its index or else its value, which is
// IDENTITY if there is none. NaN is beyond any number.
#include "numbers.cl"
#include "reduce_params.h"

#define COLUMNS (GROUP_SIZE / LANES)
// Runs are summed apart, which keeps a long row's rounding error small.
#define RUN 64

#if GIVES_INDEX
#define RESULTS GLOBAL int64*
#define store_result(y, i, value) (y)[i] = (value)
#elif defined(X)
#define RESULTS OUTPUT(Y)
#define store_result(y, i, value) store(Y, y, i, value)
#else
#define RESULTS GLOBAL ELEMENT*
#define store_result(y, i, value) (y)[i] = IS_BOOLEAN ? (ELEMENT)((value) != 0) : (ELEMENT)(value)
#endif

#ifdef OPERATION

typedef TOTAL State;
#define share_state(place, state) totals[place] = (state)
#define shared_state(place) totals[place]

FUNCTION State state_of(Number value, int index) { return (State)value; }
FUNCTION State empty_state() { return (State)IDENTITY; }
FUNCTION State joined(State a, State b) { return a OPERATION b; }

#if !IS_MEAN
#define result_of(state, length) (state)
#elif defined(X)
#define result_of(state, length) ((state) / (float)(length))
#else
#define result_of(state, length) ((MEAN)(state) / (MEAN)max(length, 1))
#endif

#else

typedef struct {
  Number value;
  int index;  // Negative for none.
} State;
// Member by member, since C++ cannot copy a struct between address spaces.
#define share_state(place, state) (values[place] = (state).value, indices[place] = (state).index)
#define shared_state(place) state_of(values[place], indices[place])

FUNCTION State state_of(Number value, int index) {
  const State state = {value, index};
  return state;
}
FUNCTION State empty_state() { return state_of((Number)IDENTITY, -1); }
FUNCTION bool beats(Number a, Number b) { return b == b && (a != a || a BEATS b); }

FUNCTION State joined(State a, State b) {
  if (a.index < 0 || b.index < 0) return a.index < 0 ? b : a;
  if (beats(a.value, b.value)) return a;
  if (beats(b.value, a.value)) return b;
  return (a.index > b.index) == (WANTS_LAST != 0) ? a : b;
}

#if GIVES_INDEX
#define result_of(state, length) max((state).index, 0)
#else
#define result_of(state, length) (state).value
#endif

#endif

KERNEL(reduce, NUMBERS x, RESULTS y, PARAMS(ReduceParams) p) {
#if LANES > 1 && defined(OPERATION)
  SHARED State totals[GROUP_SIZE];
#elif LANES > 1
  SHARED Number values[GROUP_SIZE];
  SHARED int indices[GROUP_SIZE];
#endif
  const int output = GROUP_ID * COLUMNS + LOCAL_ID % COLUMNS;
  const int lane = LOCAL_ID / COLUMNS;
  const int length = output < p.outputs ? p.length : 0;
  const int first = output < p.outputs ? output / p.inner * p.length * p.inner + output % p.inner : 0;

  State state = empty_state();
  for (int start = lane; start < length; start += RUN * LANES) {
    State run = empty_state();
    for (int i = start; i < min(start + RUN * LANES, length); i += LANES)
      run = joined(run, state_of(load_number(x, first + i * p.inner), i));
    state = joined(state, run);
  }
#if LANES > 1
  UNROLL for (int distance = LANES / 2; distance > 0; distance /= 2) {
    if (lane >= distance && lane < 2 * distance) share_state(LOCAL_ID, state);
    group_barrier();
    if (lane < distance) state = joined(state, shared_state(LOCAL_ID + distance * COLUMNS));
  }
#endif
  if (lane == 0 && output < p.outputs) store_result(y, output, result_of(state, p.length));
}
