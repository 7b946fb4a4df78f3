// Hopper's products by a warpgroup, which is four warps. drivers/emulated/cuda_instructions.cl has the same functions.
#ifdef __CUDA_ARCH_FEAT_SM90_ALL

// Of rows of 64 halves, from an address that is a multiple of 1,024. The 16-byte unit u of row r lies at u ^ (r % 8).
// Adding 2 moves on by 16 halves.
INSTRUCTION unsigned long long wgmma_descriptor(const void* rows) {
  const unsigned long long eight_rows = 1024 >> 4;
  const unsigned long long swizzle = 1;
  return ((unsigned)__cvta_generic_to_shared(rows) & 0x3ffffu) >> 4 | 1ull << 16 | eight_rows << 32 | swizzle << 62;
}

// Lets wgmma see what this thread has copied to shared memory.
INSTRUCTION void wgmma_publish() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// A counter in shared memory, whose *laps* each end when one bulk copy has arrived.
INSTRUCTION void prepare_arrivals(unsigned long long* arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"((unsigned)__cvta_generic_to_shared(arrivals)) : "memory");
}

INSTRUCTION void bulk_copy(void* target, const void* source, unsigned bytes, unsigned long long* arrivals) {
  const unsigned counter = (unsigned)__cvta_generic_to_shared(arrivals);
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(counter), "r"(bytes) : "memory");
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
                   (unsigned)__cvta_generic_to_shared(target)),
               "l"(__cvta_generic_to_global(source)), "r"(bytes), "r"(counter)
               : "memory");
}

// Until the latest lap of this parity has ended.
INSTRUCTION void await_arrival(unsigned long long* arrivals, unsigned parity) {
  asm volatile(
      "{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done bra again; }" ::"r"(
          (unsigned)__cvta_generic_to_shared(arrivals)),
      "r"(parity)
      : "memory");
}

// Comes between other writes of a wgmma's registers and the wgmma.
INSTRUCTION void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
INSTRUCTION void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int Groups>
INSTRUCTION void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Groups) : "memory");
}

// The compiler moves neither a register's writes nor its reads across these.
INSTRUCTION void pin(float& value) { asm volatile("" : "+f"(value)::"memory"); }
INSTRUCTION void pin(uint4& v) { asm volatile("" : "+r"(v.x), "+r"(v.y), "+r"(v.z), "+r"(v.w)::"memory"); }

#define SUMS_4(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define SUMS_8(i) SUMS_4(i), SUMS_4(i + 4)
#define SUMS_16(i) SUMS_8(i), SUMS_8(i + 8)
#define SUMS_32(i) SUMS_16(i), SUMS_16(i + 16)
#define SUMS_64(i) SUMS_32(i), SUMS_32(i + 32)
#define NAMES_8 "%0, %1, %2, %3, %4, %5, %6, %7"
#define NAMES_16 NAMES_8 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define NAMES_32 NAMES_16 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define NAMES_64                                                                     \
  NAMES_32                                                                           \
  ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47" \
  ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"

// Starts to add 64x16 in registers, times the first 16 halves of `columns` rows in shared memory. Each warp's share
// lies as for mma_k16, with four sums for each eight columns.
#define DEFINE_WGMMA(type, columns, sums, other_names)                                                     \
  INSTRUCTION void wgmma_##type(float(&d)[sums], unsigned a0, unsigned a1, unsigned a2, unsigned a3,       \
                                unsigned long long b) {                                                    \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #columns "k16.f32." #type "." #type " {" NAMES_##sums \
                 "}, " other_names ", 1, 1, 1, 0;"                                                         \
                 : SUMS_##sums(0)                                                                          \
                 : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "l"(b));                                            \
  }

#define DEFINE_WGMMAS(type)                               \
  DEFINE_WGMMA(type, 16, 8, "{%8, %9, %10, %11}, %12")    \
  DEFINE_WGMMA(type, 32, 16, "{%16, %17, %18, %19}, %20") \
  DEFINE_WGMMA(type, 64, 32, "{%32, %33, %34, %35}, %36") \
  DEFINE_WGMMA(type, 128, 64, "{%64, %65, %66, %67}, %68")

DEFINE_WGMMAS(f16);
DEFINE_WGMMAS(bf16);

#endif
