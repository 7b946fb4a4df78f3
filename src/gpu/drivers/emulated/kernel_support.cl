// What every emulated kernel is compiled with, after machine.h. The compiler is asked to call the __asan_ functions
// before each load and store, and local arrays are gathered in one section.
#include <utility>

#define IS_EMULATED 1
#define UNCHECKED __attribute__((no_sanitize("kernel-address")))
#define LOCAL_ARRAY static __attribute__((section("local_memory")))

static EmulatedMachine* emulated_machine;

// Not inlined, since a caller's checks would then apply to them.
#define HOST_CALL static UNCHECKED __attribute__((noinline))
HOST_CALL int emulated_local_id() { return emulated_machine->local_id; }
HOST_CALL int emulated_group_id() { return emulated_machine->group_id; }
HOST_CALL void emulated_barrier() { emulated_machine->barrier(); }
HOST_CALL void emulated_exchange(const void* own, void* all, int bytes) { emulated_machine->exchange(own, all, bytes); }
HOST_CALL void emulated_fail(const char* cause) { emulated_machine->fail(cause); }

#define ACCESS_HOOKS(suffix, bytes, ...)                                                   \
  extern "C" UNCHECKED void __asan_load##suffix##_noabort(void* address, ##__VA_ARGS__) {  \
    emulated_machine->check_access(address, (int)(bytes), false);                          \
  }                                                                                        \
  extern "C" UNCHECKED void __asan_store##suffix##_noabort(void* address, ##__VA_ARGS__) { \
    emulated_machine->check_access(address, (int)(bytes), true);                           \
  }

ACCESS_HOOKS(1, 1)
ACCESS_HOOKS(2, 2)
ACCESS_HOOKS(4, 4)
ACCESS_HOOKS(8, 8)
ACCESS_HOOKS(16, 16)
ACCESS_HOOKS(N, size, long size)
extern "C" void __asan_handle_no_return() {}

extern "C" char __start_local_memory[] __attribute__((weak, visibility("hidden")));
extern "C" char __stop_local_memory[] __attribute__((weak, visibility("hidden")));

template <auto Function>
struct Entry;

template <class... Arguments, void (*Function)(Arguments...)>
struct Entry<Function> {
  static constexpr int kBytes[] = {sizeof(Arguments)...};

  template <std::size_t... Index>
  static UNCHECKED void call(void* const* arguments, std::index_sequence<Index...>) {
    Function(*static_cast<const Arguments*>(arguments[Index])...);
  }

  static void run(void* const* arguments) { call(arguments, std::index_sequence_for<Arguments...>()); }
};

// After the kernel.
#define EXPORT_KERNEL(function)                                                                     \
  extern "C" __attribute__((visibility("default"))) const EmulatedKernel nybble_emulated_kernel = { \
      Entry<function>::run,    sizeof(Entry<function>::kBytes) / sizeof(int),                       \
      Entry<function>::kBytes, GROUP_SIZE,                                                          \
      __start_local_memory,    __stop_local_memory,                                                 \
      &emulated_machine}
