// The functions of drivers/cuda/instructions.cl and wgmma.cl, as the PTX manual defines their instructions.

inline float float_of_half(unsigned short bits) { return emulated_widen(bits); }
inline unsigned short half_of_float(float value) { return __builtin_bit_cast(unsigned short, (_Float16)value); }

struct F16 {
  static float widen(unsigned bits) { return emulated_widen((unsigned short)bits); }
  static unsigned narrow(double value) { return __builtin_bit_cast(unsigned short, (_Float16)value); }
};

struct Bf16 {
  static float widen(unsigned bits) { return __uint_as_float(bits << 16); }
  static unsigned narrow(double value) {
    const unsigned bits = __float_as_uint((float)value);
    return value != value ? 0x7fffu : (bits + 0x7fffu + (bits >> 16 & 1u)) >> 16;
  }
};

template <class Type>
HOST_CALL unsigned fma_of_pairs(unsigned a, unsigned b, unsigned c) {
  unsigned pair = 0;
  for (int shift = 0; shift < 32; shift += 16)
    pair |= Type::narrow((double)Type::widen(a >> shift) * Type::widen(b >> shift) + Type::widen(c >> shift)) << shift;
  return pair;
}

// D = A B + C, where A is 16 by Depth and B is Depth by 8. A lane's groupID is lane / 4, and its threadID_in_group is
// lane % 4. Counting the 16-bit elements of its registers in order:
//
//   a[i]   row groupID + 8 * (i / 2 % 2),   column 2 * threadID_in_group + i % 2 + 8 * (i / 4)
//   b[i]   column groupID,                  row    2 * threadID_in_group + i % 2 + 8 * (i / 2)
//   c[i]   row groupID + 8 * (i / 2),       column 2 * threadID_in_group + i % 2
template <class Type, int Depth>
HOST_CALL void multiply_fragments(float* const* c, const unsigned* a, const unsigned* b) {
  struct Fragments {
    float a[Depth / 2];
    float b[Depth / 4];
  } own;
  for (int i = 0; i < Depth / 2; ++i) own.a[i] = Type::widen(a[i / 2] >> i % 2 * 16);
  for (int i = 0; i < Depth / 4; ++i) own.b[i] = Type::widen(b[i / 2] >> i % 2 * 16);
  if (emulated_lanes() != 32) emulated_fail("mma needs a whole warp");
  const Fragments* const lanes = emulated_exchange(own);
  const int lane = emulated_lane();
  for (int i = 0; i < 4; ++i) {
    const Fragments* const of_row = lanes + lane / 4 * 4;
    const Fragments* const of_column = lanes + (2 * (lane % 4) + i % 2) * 4;
    float sum = *c[i];
#pragma GCC unroll 16
    for (int k = 0; k < Depth; ++k) {
      const int holder = k % 8 / 2;
      sum += of_row[holder].a[k % 2 + 2 * (i / 2) + 4 * (k / 8)] * of_column[holder].b[k % 2 + 2 * (k / 8)];
    }
    *c[i] = sum;
  }
}

inline unsigned and_or(unsigned a, unsigned b, unsigned c) { return (a & b) | c; }
inline unsigned low_twice(unsigned pair) { return (pair & 0xffffu) * 0x10001u; }
inline unsigned high_twice(unsigned pair) { return (pair >> 16) * 0x10001u; }
inline unsigned half_pair(float low, float high) { return F16::narrow(low) | F16::narrow(high) << 16; }
inline unsigned fma_f16(unsigned a, unsigned b, unsigned c) { return fma_of_pairs<F16>(a, b, c); }

inline uint4 load_once(const uint4* words) { return *words; }
inline float fast_exp2(float x) { return __builtin_exp2f(x); }
inline void await_earlier_kernels() {}

HOST_CALL void prefetch_bytes(const void* start, int count) {
  if (count <= 0 || ((unsigned long)start | count) % 16 != 0) emulated_fail("a prefetch is not of whole 16-byte units");
  emulated_machine->check_access(start, 16, false);
  emulated_machine->check_access((const char*)start + count - 16, 16, false);
}

#define DYNAMIC_SHARED(Type, name)              \
  static_assert(sizeof(Type) <= DYNAMIC_BYTES); \
  alignas(1024) LOCAL_ARRAY Type name

HOST_CALL void mma_k8_f16(float& c0, float& c1, float& c2, float& c3, unsigned a0, unsigned a1, unsigned b) {
  float* const c[] = {&c0, &c1, &c2, &c3};
  const unsigned a[] = {a0, a1};
  multiply_fragments<F16, 8>(c, a, &b);
}

// A kernel for sm_75 does not have the rest.
#if HAS_SM80

inline unsigned bfloat_pair(float low, float high) { return Bf16::narrow(low) | Bf16::narrow(high) << 16; }
inline unsigned fma_bf16(unsigned a, unsigned b, unsigned c) { return fma_of_pairs<Bf16>(a, b, c); }

#define DEFINE_MMA(name, Type)                                                                                        \
  HOST_CALL void name(float& c0, float& c1, float& c2, float& c3, unsigned a0, unsigned a1, unsigned a2, unsigned a3, \
                      unsigned b0, unsigned b1) {                                                                     \
    float* const c[] = {&c0, &c1, &c2, &c3};                                                                          \
    const unsigned a[] = {a0, a1, a2, a3};                                                                            \
    const unsigned b[] = {b0, b1};                                                                                    \
    multiply_fragments<Type, 16>(c, a, b);                                                                            \
  }

DEFINE_MMA(mma_k16_f16, F16);
DEFINE_MMA(mma_k16_bf16, Bf16);

template <int Bytes>
HOST_CALL void cp_async(void* target, const void* source, int source_bytes) {
  static_assert(Bytes == 8 || Bytes == 16);
  emulated_machine->start_copy(target, source, Bytes, source_bytes);
}

inline void cp_async_or_zeros(uint4* target, const uint4* source, bool is_real) {
  cp_async<16>(target, source, is_real ? 16 : 0);
}

HOST_CALL void cp_async_commit() { emulated_machine->close_batch(); }

template <int Groups>
HOST_CALL void cp_async_wait() {
  emulated_machine->await_batches(Groups);
}

HOST_CALL int warp_min(int value) {
  const int* const lanes = emulated_exchange(value);
  for (int lane = 0; lane < 32; ++lane) value = lanes[lane] < value ? lanes[lane] : value;
  return value;
}

// Lane 4g + t gets elements 2t and 2t + 1 of each matrix's row g, or if `Transposes` of its column g.
template <bool Transposes>
HOST_CALL uint4 load_four_matrices(const uint4* row) {
  struct Row {
    unsigned short halves[8];
  };
  emulated_machine->check_access(row, 16, false);
  const Row* const rows = emulated_exchange(*(const Row*)row);
  unsigned pairs[4] = {};
  for (int i = 0; i < 8; ++i) {
    const int g = emulated_lane() / 4;
    const int k = 2 * (emulated_lane() % 4) + i % 2;
    pairs[i / 2] |= (unsigned)rows[i / 2 * 8 + (Transposes ? k : g)].halves[Transposes ? g : k] << i % 2 * 16;
  }
  return {pairs[0], pairs[1], pairs[2], pairs[3]};
}

#define load_matrices load_four_matrices<false>
#define load_transposed_matrices load_four_matrices<true>

// A product is done as soon as it is started, so only a real device shows a missing wait.
inline unsigned long long wgmma_descriptor(const void* rows) { return (unsigned long long)rows >> 4; }
inline void wgmma_publish() {}
inline void wgmma_fence() {}
inline void wgmma_commit() {}
template <int Groups>
inline void wgmma_wait() {}
template <class Value>
inline void pin(Value&) {}

// The counter holds its laps. A bulk copy is done at once too, so a lap that has not ended never will.
HOST_CALL void prepare_arrivals(unsigned long long* arrivals) { *arrivals = 0; }
HOST_CALL void end_lap(unsigned long long* arrivals) { ++*arrivals; }

inline void bulk_copy(void* target, const void* source, unsigned bytes, unsigned long long* arrivals) {
  for (unsigned i = 0; i < bytes / 16; ++i) ((uint4*)target)[i] = ((const uint4*)source)[i];
  end_lap(arrivals);
}

HOST_CALL void await_arrival(unsigned long long* arrivals, unsigned parity) {
  if (*arrivals % 2 == parity) emulated_fail("a wait for a bulk copy would never end");
}

// The swizzle is of the address's bits.
template <class Type, int Sums>
HOST_CALL void multiply_by_rows(float (&d)[Sums], unsigned a0, unsigned a1, unsigned a2, unsigned a3,
                                unsigned long long descriptor) {
  if (emulated_group_size() % 128 != 0) emulated_fail("wgmma needs whole warpgroups");
  const unsigned a[] = {a0, a1, a2, a3};
  for (int first = 0; first < Sums; first += 4) {
    unsigned b[2];
    for (int i = 0; i < 2; ++i) {
      const unsigned long long unit = descriptor + (2 * first + emulated_lane() / 4) * 8 + i;
      const unsigned* const pair = (const unsigned*)((unit ^ (unit >> 3 & 7)) << 4) + emulated_lane() % 4;
      emulated_machine->check_access(pair, 4, false);
      b[i] = *pair;
    }
    float* const c[] = {d + first, d + first + 1, d + first + 2, d + first + 3};
    multiply_fragments<Type, 16>(c, a, b);
  }
}

#define wgmma_f16 multiply_by_rows<F16>
#define wgmma_bf16 multiply_by_rows<Bf16>

#endif
