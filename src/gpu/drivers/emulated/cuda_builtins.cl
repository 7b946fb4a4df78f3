// The part of CUDA C++ that kernels use, for a host's compiler. It comes before drivers/cuda/prelude.cl.

#define __global__ __attribute__((noinline))
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads, groups)
#define __shared__ LOCAL_ARRAY

struct BuiltInIndex {
  unsigned x;
};
#define threadIdx (BuiltInIndex{(unsigned)emulated_local_id()})
#define blockIdx (BuiltInIndex{(unsigned)emulated_group_id()})
#define __syncthreads emulated_barrier

struct alignas(16) float4 {
  float x, y, z, w;
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};
struct alignas(8) uint2 {
  unsigned x, y;
};
inline float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }
inline uint4 make_uint4(unsigned x, unsigned y, unsigned z, unsigned w) { return {x, y, z, w}; }
inline uint2 make_uint2(unsigned x, unsigned y) { return {x, y}; }

inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }

// The low three bits of each of the selector's first four nibbles choose one of the eight bytes.
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  const unsigned long long bytes = (unsigned long long)high << 32 | low;
  unsigned chosen = 0;
  for (int i = 0; i < 4; ++i) chosen |= (unsigned)(bytes >> 8 * (selector >> 4 * i & 7) & 255) << 8 * i;
  return chosen;
}

// Work-items take turns, so any sequence is atomic.
inline int atomicCAS(int* address, int expected, int value) {
  const int old = *address;
  if (old == expected) *address = value;
  return old;
}

HOST_CALL int atomicAdd(int* address, int value) { return (*address += value) - value; }

// Every lane that the mask names must take part, and a lane may only read one that it names.
inline float __shfl_xor_sync(unsigned mask, float value, int distance) {
  if (mask != 0xffffffffu >> (32 - emulated_lanes())) emulated_fail("a shuffle names a lane that is not there");
  return emulated_shuffle_xor(value, distance);
}

HOST_CALL float __shfl_sync(unsigned mask, float value, int lane) {
  if (mask != 0xffffffffu || lane < 0 || lane >= emulated_lanes())
    emulated_fail("a shuffle names a lane that is not there");
  return emulated_exchange(value)[lane];
}

COMMON_FUNCTIONS;
OF_ONE_FLOAT(erf);
OF_ONE_FLOAT(erfc);
OF_ONE_FLOAT(expm1);
OF_ONE_FLOAT(log1p);
