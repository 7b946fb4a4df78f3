#include "runtime/backends.h"

#include <algorithm>

#include "base/cpu_count.h"
#include "base/error.h"
#include "base/thread_pool.h"
#include "cpu/backend.h"
#include "cpu/instruction_sets.h"
#include "gpu/backend.h"
#include "gpu/devices.h"
#include "reference/backend.h"

namespace nybble::runtime {
namespace {

BackendStatus status_of(const gpu::Driver& driver) {
  try {
    return {std::string(driver.name), "", driver.list()};
  } catch (const Error& error) {
    return {std::string(driver.name), error.what()};
  }
}

// The first driver with a real GPU. One that runs on the CPU is slower than the CPU backend.
const gpu::Driver* best_driver() {
  const auto is_real_gpu = [](const gpu::DeviceInfo& device) { return !device.is_cpu && !device.is_emulated; };
  for (const gpu::Driver& driver : gpu::drivers()) {
    if (std::ranges::any_of(status_of(driver).devices, is_real_gpu)) return &driver;
  }
  return nullptr;
}

// Null for the host's backends.
std::shared_ptr<const gpu::Device> device_for(const Options& options) {
  const std::string& name = options.backend;
  const gpu::Driver* driver = name == "auto" ? best_driver() : gpu::find_driver(name);
  if (driver == nullptr) {
    if (name != "auto" && name != "cpu" && name != "reference")
      fail("there is no backend '{}'. Set --backend to one that `nybble devices` lists, or to auto.", printable(name));
    if (options.device > 0)
      fail("there is no device {} on the host. Name a GPU's --backend, or leave out --device.", options.device);
    return nullptr;
  }
  try {
    return gpu::open_device(*driver, options.device);
  } catch (const Error& error) {
    fail("the {} backend is unavailable: {}. Use --backend cpu, or see `nybble devices`.", driver->name, error.what());
  }
}

}  // namespace

std::vector<BackendStatus> backend_statuses() {
  std::vector<BackendStatus> statuses = {{"cpu"}, {"reference"}};
  for (const gpu::Driver& driver : gpu::drivers()) statuses.push_back(status_of(driver));
  return statuses;
}

BackendChain::BackendChain(const Options& options, const Cache& cache, std::shared_ptr<const gpu::Device> device) {
  static_assert(Options::kBestDevice == gpu::kBestDevice);
  if (!device) device = device_for(options);
  if (device) {
    const gpu::CodeLibrary::Store store = {
        [cache](std::string_view key) { return cache.read_record(key); },
        [cache](std::string_view key, std::string_view bytes) { cache.write_record(key, bytes); }};
    gpu_ = std::make_shared<gpu::GpuBackend>(std::move(device), options.precision, options.memory,
                                             cache.is_on() ? store : gpu::CodeLibrary::Store());
    chain_.push_back(gpu_.get());
  }
  const Isa isa = choose_isa(options.isa);
  if (options.backend != "reference") {
    cpu_ = cpu::make_backend({cpu::routines_for(isa), options.precision, options.memory});
    chain_.push_back(cpu_.get());
  }
  chain_.push_back(&reference::backend());
}

int resolve_threads(int requested) {
  if (requested < 0) fail("{} threads cannot run anything. Set --threads to a positive number, or to auto.", requested);
  return std::min(requested == 0 ? usable_cores() : requested, kMostThreads);
}

}  // namespace nybble::runtime
