// What an emulated kernel and its host know of each other. Both include this.
#pragma once

struct EmulatedMachine {
  // Of the work-item that is running.
  int local_id;
  int group_id;

  void (*barrier)();
  // Waits for every lane of the work-item's sub-group, and gives it the `bytes` of each in order.
  void (*exchange)(const void* own, void* all, int bytes);
  // Comes before every load and store.
  void (*check_access)(const void* address, int bytes, bool is_write);
  // Does not return.
  void (*fail)(const char* cause);
};

// Each compiled kernel has one, called nybble_emulated_kernel.
struct EmulatedKernel {
  // Each of `arguments` points to one of the kernel's, which has the size that `argument_bytes` gives.
  void (*run)(void* const* arguments);
  int argument_count;
  const int* argument_bytes;
  int group_size;
  char* local_begin;
  char* local_end;
  EmulatedMachine** machine;
};
