// The kernels' dialect as OpenCL C 1.2. kernels/README.md says what each name means.
#if HAS_HALF
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#endif
#if defined(cl_khr_subgroups) && !defined(cl_intel_subgroups)
#pragma OPENCL EXTENSION cl_khr_subgroups : enable
#endif

#define KERNEL(name, ...) __kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void name(__VA_ARGS__)
#define EARLY_KERNEL KERNEL
#define await_earlier_kernels()
#define prefetch_bytes(start, count)
#define PARAMS(type) const struct type
#define FUNCTION static inline __attribute__((always_inline))
#define GLOBAL __global
#define LOCAL __local
#define PRIVATE __private
#define SHARED __local
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("nounroll")

#define LOCAL_ID ((int)get_local_id(0))
#define GROUP_ID ((int)get_group_id(0))
#define GLOBAL_ID ((int)get_global_id(0))
#define group_barrier() barrier(CLK_LOCAL_MEM_FENCE)

#define SUBGROUP_LANE ((int)get_sub_group_local_id())
#define SUBGROUP_ID ((int)get_sub_group_id())
#define SUBGROUP_SIZE ((int)get_sub_group_size())
#define SUBGROUP_COUNT ((int)get_num_sub_groups())
#define subgroup_sum(value) sub_group_reduce_add(value)
#define subgroup_max(value) sub_group_reduce_max(value)

typedef long int64;
typedef ulong uint64;

#define make_float4(x, y, z, w) ((float4)((x), (y), (z), (w)))
#define make_uint4(x, y, z, w) ((uint4)((x), (y), (z), (w)))
#define to_float4(integers) convert_float4(as_int4(integers))
#define float4_of_bits(bits) as_float4(bits)
#define float_of_bits(bits) as_float(bits)
#define bits_of_float(value) as_uint(value)
#define masked_over(words, mask, base) (((words) & (mask)) | (base))
#define claim(flag) (atomic_cmpxchg((flag), 0, 1) == 0)

// Without fp16 arithmetic, `half` may still be loaded and stored through a pointer.
typedef half Half;
FUNCTION float load_f16(GLOBAL const Half* p, int i) { return vload_half(i, p); }
FUNCTION void store_f16(GLOBAL Half* p, int i, float value) { vstore_half_rte(value, i, p); }

#if HAS_HALF
typedef half4 Half4;
#define widen4(halves) convert_float4(halves)
#define narrow4(floats) convert_half4_rte(floats)
FUNCTION float4 load4_f16(GLOBAL const Half* p, int i) { return widen4(*(GLOBAL const half4*)(p + i)); }
FUNCTION void store4_f16(GLOBAL Half* p, int i, float4 value) { *(GLOBAL half4*)(p + i) = narrow4(value); }
FUNCTION float4 low_halves(uint4 words) { return widen4(as_half8(words).even); }
FUNCTION float4 high_halves(uint4 words) { return widen4(as_half8(words).odd); }
#else
FUNCTION float4 load4_f16(GLOBAL const Half* p, int i) { return vload_half4(0, p + i); }
FUNCTION void store4_f16(GLOBAL Half* p, int i, float4 value) { vstore_half4_rte(value, 0, p + i); }

// Through integers, which every compiler inlines. A subnormal half is a multiple of 2^-24.
FUNCTION float4 low_halves(uint4 words) {
  const uint4 magnitude = words & 0x7fffu;
  const uint4 bias = magnitude >= 0x7c00u ? (uint4)(224u << 23) : (uint4)(112u << 23);
  const uint4 normal = (magnitude << 13) + bias;
  const uint4 subnormal = as_uint4(to_float4(magnitude) * 0x1p-24f);
  return as_float4((magnitude < 0x400u ? subnormal : normal) | (words & 0x8000u) << 16);
}
FUNCTION float4 high_halves(uint4 words) { return low_halves(words >> 16); }
#endif

// An image of floats may start before its tensor does.
#define FLOAT_IMAGE int first_texel, __read_only image1d_buffer_t
#define pass_float_image(image) first_texel, image
#define load_texel(image, index) read_imagef((image), first_texel + (index))
#define WORD_IMAGE __read_only image1d_buffer_t
#define load_word_texel(image, index) read_imageui((image), (index))
