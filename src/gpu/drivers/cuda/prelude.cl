// The kernels' dialect as CUDA C++, with no header, after instructions.cl. kernels/README.md says what each name means.

// So many work-groups must fit a compute unit's registers at a time. Unless it is told, the compiler spills to fit
// more.
#ifndef RESIDENT_GROUPS
#define RESIDENT_GROUPS 1
#endif

// The prefix keeps clear of CUDA's own functions, such as norm.
#define KERNEL(name, ...) \
  extern "C" __global__ void __launch_bounds__(GROUP_SIZE, RESIDENT_GROUPS) kernel_##name(__VA_ARGS__)
#define EARLY_KERNEL KERNEL
#define PARAMS(type) const struct type
#define FUNCTION static __device__ __forceinline__
#define GLOBAL
#define LOCAL
#define PRIVATE
#define SHARED __shared__
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")

#define LOCAL_ID ((int)threadIdx.x)
#define GROUP_ID ((int)blockIdx.x)
#define GLOBAL_ID (GROUP_ID * GROUP_SIZE + LOCAL_ID)
#define group_barrier() __syncthreads()

#define SUBGROUP_SIZE (GROUP_SIZE < 32 ? GROUP_SIZE : 32)
#define SUBGROUP_LANE (LOCAL_ID % SUBGROUP_SIZE)
#define SUBGROUP_ID (LOCAL_ID / SUBGROUP_SIZE)
#define SUBGROUP_COUNT (GROUP_SIZE / SUBGROUP_SIZE)
#define SUBGROUP_MASK (0xffffffffu >> (32 - SUBGROUP_SIZE))

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef long long int64;
typedef unsigned long long uint64;

#define float_of_bits(bits) __uint_as_float(bits)
#define bits_of_float(value) __float_as_uint(value)
#define warp_read(value, lane) __shfl_sync(SUBGROUP_MASK, value, lane)
#define claim(flag) (atomicCAS((flag), 0, 1) == 0)
#ifndef INFINITY
#define INFINITY __uint_as_float(0x7f800000u)
#endif

FUNCTION float subgroup_sum(float value) {
  UNROLL for (int distance = SUBGROUP_SIZE / 2; distance > 0; distance /= 2) value +=
      __shfl_xor_sync(SUBGROUP_MASK, value, distance);
  return value;
}

#define warp_xor(value, distance) __shfl_xor_sync(SUBGROUP_MASK, value, distance)

FUNCTION float subgroup_max(float value) {
  UNROLL for (int distance = SUBGROUP_SIZE / 2; distance > 0; distance /= 2) value =
      fmax(value, __shfl_xor_sync(SUBGROUP_MASK, value, distance));
  return value;
}

// clang-format off
#define VECTOR_OPERATOR(Vector, Scalar, sign)                                                                \
  FUNCTION Vector operator sign(Vector a, Vector b) {                                                        \
    return make_##Vector(a.x sign b.x, a.y sign b.y, a.z sign b.z, a.w sign b.w);                            \
  }                                                                                                          \
  FUNCTION Vector operator sign(Vector a, Scalar b) { return a sign make_##Vector(b, b, b, b); }             \
  FUNCTION Vector operator sign(Scalar a, Vector b) { return make_##Vector(a, a, a, a) sign b; }             \
  FUNCTION void operator sign##=(Vector& a, Vector b) { a = a sign b; }                                      \
  FUNCTION void operator sign##=(Vector& a, Scalar b) { a = a sign b; }

// clang-format on

VECTOR_OPERATOR(float4, float, +);
VECTOR_OPERATOR(float4, float, -);
VECTOR_OPERATOR(float4, float, *);
VECTOR_OPERATOR(float4, float, /);
VECTOR_OPERATOR(uint4, uint, +);
VECTOR_OPERATOR(uint4, uint, -);
VECTOR_OPERATOR(uint4, uint, &);
VECTOR_OPERATOR(uint4, uint, |);
VECTOR_OPERATOR(uint4, uint, ^);
VECTOR_OPERATOR(uint4, uint, <<);
VECTOR_OPERATOR(uint4, uint, >>);

struct Half {
  ushort bits;
};

#define EACH_MEMBER(function, v) make_float4(function((v).x), function((v).y), function((v).z), function((v).w))

FUNCTION float4 to_float4(uint4 integers) { return EACH_MEMBER((float)(int), integers); }
FUNCTION float4 float4_of_bits(uint4 bits) { return EACH_MEMBER(float_of_bits, bits); }

FUNCTION uint4 masked_over(uint4 words, uint mask, uint base) {
  return make_uint4(and_or(words.x, mask, base), and_or(words.y, mask, base), and_or(words.z, mask, base),
                    and_or(words.w, mask, base));
}

FUNCTION float low_half(uint word) { return float_of_half((ushort)word); }
FUNCTION float high_half(uint word) { return float_of_half((ushort)(word >> 16)); }
FUNCTION float4 low_halves(uint4 words) { return EACH_MEMBER(low_half, words); }
FUNCTION float4 high_halves(uint4 words) { return EACH_MEMBER(high_half, words); }

FUNCTION float load_f16(const Half* p, int i) { return float_of_half(p[i].bits); }
FUNCTION void store_f16(Half* p, int i, float value) { p[i].bits = half_of_float(value); }

FUNCTION float4 load4_f16(const Half* p, int i) {
  const uint2 pairs = *(const uint2*)(p + i);
  return make_float4(low_half(pairs.x), high_half(pairs.x), low_half(pairs.y), high_half(pairs.y));
}

FUNCTION void store4_f16(Half* p, int i, float4 v) {
  *(uint2*)(p + i) = make_uint2(half_pair(v.x, v.y), half_pair(v.z, v.w));
}
