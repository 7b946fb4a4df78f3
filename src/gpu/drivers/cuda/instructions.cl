// The inline PTX but for wgmma.cl's, one instruction to a function. drivers/emulated/cuda_instructions.cl has the same
// functions. A pair is two 16-bit floats in a word, with the first in the low half.
#define INSTRUCTION static __device__ __forceinline__

INSTRUCTION float float_of_half(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

INSTRUCTION unsigned short half_of_float(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

INSTRUCTION unsigned fma_f16(unsigned a, unsigned b, unsigned c) {
  unsigned pair;
  asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(pair) : "r"(a), "r"(b), "r"(c));
  return pair;
}

// (a & b) | c. Left to itself, the compiler takes two instructions if b and c are both constants.
INSTRUCTION unsigned and_or(unsigned a, unsigned b, unsigned c) {
  unsigned bits;
  asm("lop3.b32 %0, %1, %2, %3, 0xea;" : "=r"(bits) : "r"(a), "r"(b), "r"(c));
  return bits;
}

// These cost nothing, since an instruction on pairs can read either half twice.
INSTRUCTION unsigned low_twice(unsigned pair) {
  asm("{ .reg .f16 low, high; mov.b32 {low, high}, %0; mov.b32 %0, {low, low}; }" : "+r"(pair));
  return pair;
}

INSTRUCTION unsigned high_twice(unsigned pair) {
  asm("{ .reg .f16 low, high; mov.b32 {low, high}, %0; mov.b32 %0, {high, high}; }" : "+r"(pair));
  return pair;
}

// Of memory that no kernel writes. It displaces nothing in the level-1 cache.
INSTRUCTION uint4 load_once(const uint4* words) {
  uint4 v;
  asm volatile("ld.global.nc.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
               : "l"(__cvta_generic_to_global(words)));
  return v;
}

INSTRUCTION float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// A warp adds 16x8 times 8x8 to c.
INSTRUCTION void mma_k8_f16(float& c0, float& c1, float& c2, float& c3, unsigned a0, unsigned a1, unsigned b) {
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
               : "+f"(c0), "+f"(c1), "+f"(c2), "+f"(c3)
               : "r"(a0), "r"(a1), "r"(b));
}

#if __CUDA_ARCH__ < 800

INSTRUCTION unsigned half_pair(float low, float high) {
  return half_of_float(low) | (unsigned)half_of_float(high) << 16;
}

#else

// The instruction takes the high half first.
INSTRUCTION unsigned half_pair(float low, float high) {
  unsigned pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

INSTRUCTION unsigned bfloat_pair(float low, float high) {
  unsigned pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

INSTRUCTION unsigned fma_bf16(unsigned a, unsigned b, unsigned c) {
  unsigned pair;
  asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(pair) : "r"(a), "r"(b), "r"(c));
  return pair;
}

// A warp adds 16x16 times 16x8 to c.
#define DEFINE_MMA(type)                                                                                             \
  INSTRUCTION void mma_k16_##type(float& c0, float& c1, float& c2, float& c3, unsigned a0, unsigned a1, unsigned a2, \
                                  unsigned a3, unsigned b0, unsigned b1) {                                           \
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." #type "." #type                                            \
                 ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                              \
                 : "+f"(c0), "+f"(c1), "+f"(c2), "+f"(c3)                                                            \
                 : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));                                            \
  }

DEFINE_MMA(f16);
DEFINE_MMA(bf16);

// Starts a copy from global to shared memory. Past `source_bytes`, it writes zeros. Only a copy of 16 bytes can bypass
// the level-1 cache.
template <int Bytes>
INSTRUCTION void cp_async(void* target, const void* source, int source_bytes) {
  const unsigned shared = (unsigned)__cvta_generic_to_shared(target);
  const unsigned long long global = __cvta_generic_to_global(source);
  if (Bytes == 16)
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared), "l"(global), "r"(source_bytes));
  else
    asm volatile("cp.async.ca.shared.global [%0], [%1], 8, %2;" ::"r"(shared), "l"(global), "r"(source_bytes));
}

// The same for 16 bytes. Unless it `is_real`, the source may be any address.
INSTRUCTION void cp_async_or_zeros(uint4* target, const uint4* source, bool is_real) {
  asm volatile(
      "{ .reg .pred absent; setp.eq.u32 absent, %2, 0; cp.async.cg.shared.global [%0], [%1], 16, absent; }" ::"r"(
          (unsigned)__cvta_generic_to_shared(target)),
      "l"(__cvta_generic_to_global(source)), "r"((unsigned)is_real));
}

INSTRUCTION void cp_async_commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Until no more than so many of this thread's committed groups are still under way.
template <int Groups>
INSTRUCTION void cp_async_wait() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Groups) : "memory");
}

INSTRUCTION int warp_min(int value) { return __reduce_min_sync(0xffffffffu, value); }

// Four matrices of 8 by 8 halves, from shared memory. Each lane names one of their 32 rows.
#define DEFINE_LOAD_MATRICES(name, mode)                                                    \
  INSTRUCTION uint4 name(const uint4* row) {                                                \
    uint4 pairs;                                                                            \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" mode ".shared.b16 {%0, %1, %2, %3}, [%4];" \
                 : "=r"(pairs.x), "=r"(pairs.y), "=r"(pairs.z), "=r"(pairs.w)               \
                 : "r"((unsigned)__cvta_generic_to_shared(row))                             \
                 : "memory");                                                               \
    return pairs;                                                                           \
  }

DEFINE_LOAD_MATRICES(load_matrices, "");
DEFINE_LOAD_MATRICES(load_transposed_matrices, ".trans");

#endif

#define DYNAMIC_SHARED(Type, name)                          \
  static_assert(sizeof(Type) <= DYNAMIC_BYTES);             \
  extern __shared__ __align__(1024) uint4 dynamic_memory[]; \
  Type& name = *(Type*)dynamic_memory

#if __CUDA_ARCH__ < 900

INSTRUCTION void await_earlier_kernels() {}
INSTRUCTION void prefetch_bytes(const void* start, int count) {}

#else

// The next kernel may then start, as far as its own wait.
INSTRUCTION void await_earlier_kernels() {
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
}

INSTRUCTION void prefetch_bytes(const void* start, int count) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(__cvta_generic_to_global(start)), "r"(count));
}

#endif
