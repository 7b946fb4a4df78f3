#pragma once

#include <memory>
#include <string>
#include <vector>

#include "nybble/options.h"
#include "plan/backend.h"

namespace nybble::runtime {

// The backend that the options name, then those that its steps may fall back to.
class BackendChain {
 public:
  // Throws if the backend or the instruction set is unknown or cannot run here.
  explicit BackendChain(const Options& options);

  Backends backends() const { return chain_; }

 private:
  std::unique_ptr<Backend> cpu_;
  std::vector<const Backend*> chain_;
};

struct BackendStatus {
  std::string name;
  std::string unavailable_because;  // Empty when it is available.
};

std::vector<BackendStatus> backend_statuses();

// Throws if `requested` is out of range; 0 means the cores that this process may use.
int resolve_threads(int requested);

}  // namespace nybble::runtime
