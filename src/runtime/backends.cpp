#include "runtime/backends.h"

#include <algorithm>

#include "base/cpu_count.h"
#include "base/error.h"
#include "base/thread_pool.h"
#include "cpu/backend.h"
#include "cpu/instruction_sets.h"
#include "reference/backend.h"

namespace nybble::runtime {

std::vector<BackendStatus> backend_statuses() {
  std::vector<BackendStatus> statuses = {{"cpu", ""}, {"reference", ""}};
  for (const char* name : {"opencl", "cuda", "metal", "cuda-emulated", "metal-emulated"}) {
    statuses.push_back({name, "this version has no GPU backend"});
  }
  return statuses;
}

BackendChain::BackendChain(const Options& options) {
  const std::string name = options.backend == "auto" ? "cpu" : options.backend;
  const std::vector<BackendStatus> statuses = backend_statuses();
  const auto status = std::ranges::find(statuses, name, &BackendStatus::name);
  if (status == statuses.end())
    fail("there is no backend '{}'. Set --backend to cpu, reference or auto.", printable(name));
  if (!status->unavailable_because.empty())
    fail("the {} backend is unavailable: {}. Use --backend cpu.", name, status->unavailable_because);

  const Isa isa = choose_isa(options.isa);
  if (name == "cpu") {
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
