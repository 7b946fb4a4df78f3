// The kernels' dialect as the Metal Shading Language, after <metal_stdlib>. kernels/README.md says what each name
// means.

// Arguments with no attribute take the buffer indices in order.
#define KERNEL(name, ...)                                                                                             \
  [[max_total_threads_per_threadgroup(GROUP_SIZE)]] kernel void kernel_##name(                                        \
      __VA_ARGS__, BUILT_IN(thread_index_in_threadgroup), BUILT_IN(threadgroup_position_in_grid),                     \
      BUILT_IN(thread_index_in_simdgroup), BUILT_IN(simdgroup_index_in_threadgroup), BUILT_IN(threads_per_simdgroup), \
      BUILT_IN(simdgroups_per_threadgroup))
#define BUILT_IN(attribute) uint own_##attribute [[attribute]]
#define EARLY_KERNEL KERNEL
#define await_earlier_kernels()
#define prefetch_bytes(start, count)
#define PARAMS(type) constant type&
#define FUNCTION static inline __attribute__((always_inline))
#define GLOBAL device
#define LOCAL threadgroup
#define PRIVATE thread
#define SHARED threadgroup
#define UNROLL _Pragma("clang loop unroll(full)")
#define NO_UNROLL _Pragma("clang loop unroll(disable)")

#define LOCAL_ID ((int)own_thread_index_in_threadgroup)
#define GROUP_ID ((int)own_threadgroup_position_in_grid)
#define GLOBAL_ID (GROUP_ID * GROUP_SIZE + LOCAL_ID)
#define group_barrier() metal::threadgroup_barrier(metal::mem_flags::mem_threadgroup)

#define SUBGROUP_LANE ((int)own_thread_index_in_simdgroup)
#define SUBGROUP_ID ((int)own_simdgroup_index_in_threadgroup)
#define SUBGROUP_SIZE min((int)own_threads_per_simdgroup, GROUP_SIZE)
#define SUBGROUP_COUNT ((int)own_simdgroups_per_threadgroup)
#define subgroup_sum(value) metal::simd_sum(value)
#define subgroup_max(value) metal::simd_max(value)
#define warp_xor(value, distance) metal::simd_shuffle_xor(value, (ushort)(distance))

typedef long int64;
typedef ulong uint64;
typedef half Half;
typedef half4 Half4;

// One by one, since the rest of the namespace has names that kernels use too.
using metal::ceil;
using metal::copysign;
using metal::fabs;
using metal::floor;
using metal::fma;
using metal::isinf;
using metal::isnan;
using metal::max;
using metal::min;
using metal::rint;
using metal::precise::atan;
using metal::precise::cos;
using metal::precise::exp;
using metal::precise::fmax;
using metal::precise::fmin;
using metal::precise::fmod;
using metal::precise::log;
using metal::precise::pow;
using metal::precise::sin;
using metal::precise::sqrt;
using metal::precise::tanh;

FUNCTION float4 make_float4(float x, float y, float z, float w) { return float4(x, y, z, w); }
FUNCTION uint4 make_uint4(uint x, uint y, uint z, uint w) { return uint4(x, y, z, w); }
FUNCTION float4 to_float4(uint4 integers) { return float4(as_type<int4>(integers)); }
FUNCTION float4 float4_of_bits(uint4 bits) { return as_type<float4>(bits); }
FUNCTION float float_of_bits(uint bits) { return as_type<float>(bits); }
FUNCTION uint bits_of_float(float value) { return as_type<uint>(value); }
FUNCTION uint4 masked_over(uint4 words, uint mask, uint base) { return (words & mask) | base; }

FUNCTION bool claim(device int* flag) {
  return metal::atomic_exchange_explicit((device metal::atomic_int*)flag, 1, metal::memory_order_relaxed) == 0;
}

FUNCTION float4 widen4(half4 halves) { return float4(halves); }
FUNCTION half4 narrow4(float4 floats) { return half4(floats); }
FUNCTION float4 low_halves(uint4 words) { return widen4(as_type<half4>(ushort4(words))); }
FUNCTION float4 high_halves(uint4 words) { return low_halves(words >> 16u); }

FUNCTION float load_f16(device const half* p, int i) { return (float)p[i]; }
FUNCTION void store_f16(device half* p, int i, float value) { p[i] = (half)value; }
FUNCTION float4 load4_f16(device const half* p, int i) { return widen4(*(device const half4*)(p + i)); }
FUNCTION void store4_f16(device half* p, int i, float4 value) { *(device half4*)(p + i) = narrow4(value); }
