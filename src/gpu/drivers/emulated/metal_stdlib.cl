// The part of <metal_stdlib> that kernels use, as the language's specification defines it. It has no erf, erfc, expm1
// or log1p.

#define INFINITY __builtin_inff()

namespace metal {

COMMON_FUNCTIONS;

namespace precise {
COMMON_FUNCTIONS;
}

enum class mem_flags { mem_threadgroup };
inline void threadgroup_barrier(mem_flags) { emulated_barrier(); }

// Work-items take turns, so any sequence is atomic.
struct atomic_int {
  int value;
};
enum memory_order { memory_order_relaxed };
inline int atomic_exchange_explicit(device atomic_int* object, int desired, memory_order) {
  const int old = object->value;
  object->value = desired;
  return old;
}

inline float simd_shuffle_xor(float value, ushort mask) { return emulated_shuffle_xor(value, mask); }

// Of the lanes that the threadgroup has.
HOST_CALL float simd_sum(float value) {
  const float* const lanes = emulated_exchange(value);
  float partial[32] = {};
  for (int lane = emulated_lanes(); lane-- > 0;) partial[lane] = lanes[lane];
  for (int distance = 16; distance > 0; distance /= 2) {
    for (int lane = 0; lane < distance; ++lane) partial[lane] += partial[lane + distance];
  }
  return partial[0];
}

HOST_CALL float simd_max(float value) {
  const float* const lanes = emulated_exchange(value);
  for (int lane = emulated_lanes(); lane-- > 0;) value = __builtin_fmaxf(value, lanes[lane]);
  return value;
}

// Which lane holds which elements is not specified, so kernels cannot see them. Here, lane i holds 2i and 2i + 1.
template <class Element, int Columns, int Rows>
class simdgroup_matrix {
  static_assert(Columns == 8 && Rows == 8, "");
  float own_[2] = {__builtin_nanf(""), __builtin_nanf("")};
  friend struct MatrixAccess;
};
typedef simdgroup_matrix<float, 8, 8> simdgroup_float8x8;

struct MatrixAccess {
  template <class Element>
  static float* of(const simdgroup_matrix<Element, 8, 8>& matrix) {
    return const_cast<float*>(matrix.own_);
  }

  // Where a lane's elements are. Every lane of a whole SIMD-group must ask, about the same memory.
  static UNCHECKED __attribute__((noinline)) ulong offset(ulong address, ulong elements_per_row) {
    const ulong own = address ^ elements_per_row << 48;
    if (emulated_lanes() != 32 || emulated_exchange(own)[0] != own)
      emulated_fail("a SIMD-group's lanes disagree on a matrix");
    return emulated_lane() / 4 * elements_per_row + emulated_lane() % 4 * 2;
  }
};

template <class Element, int Columns, int Rows>
inline simdgroup_matrix<Element, Columns, Rows> make_filled_simdgroup_matrix(Element value) {
  simdgroup_matrix<Element, Columns, Rows> matrix;
  MatrixAccess::of(matrix)[0] = MatrixAccess::of(matrix)[1] = value;
  return matrix;
}

template <class Element>
__attribute__((noinline)) inline void simdgroup_load(simdgroup_matrix<Element, 8, 8>& d,
                                                     const threadgroup Element* source, ulong elements_per_row) {
  source += MatrixAccess::offset((ulong)source, elements_per_row);
  for (int i = 0; i < 2; ++i) MatrixAccess::of(d)[i] = source[i];
}

__attribute__((noinline)) inline void simdgroup_store(simdgroup_float8x8 a, threadgroup float* target,
                                                      ulong elements_per_row) {
  target += MatrixAccess::offset((ulong)target, elements_per_row);
  for (int i = 0; i < 2; ++i) target[i] = MatrixAccess::of(a)[i];
}

// d = a b + c
template <class Element>
HOST_CALL void simdgroup_multiply_accumulate(simdgroup_float8x8& d, const simdgroup_matrix<Element, 8, 8>& a,
                                             const simdgroup_matrix<Element, 8, 8>& b, const simdgroup_float8x8& c) {
  const struct Operands {
    simdgroup_matrix<Element, 8, 8> a, b;
  } own = {a, b};
  const Operands* const lanes = emulated_exchange(own);
  const int lane = emulated_lane();
  for (int i = 0; i < 2; ++i) {
    float sum = MatrixAccess::of(c)[i];
    for (int k = 0; k < 8; ++k)
      sum += MatrixAccess::of(lanes[lane / 4 * 4 + k / 2].a)[k % 2] * MatrixAccess::of(lanes[k * 4 + lane % 4].b)[i];
    MatrixAccess::of(d)[i] = sum;
  }
}

}  // namespace metal
