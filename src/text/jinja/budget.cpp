#include "text/jinja/budget.h"

#include "base/error.h"

namespace nybble::text::jinja {
namespace {

// A macro call takes about four levels, and a level well under 1 KiB of stack.
constexpr int kDeepestNesting = 600;
constexpr Limits kUnlimited{.steps = INT64_MAX / 2, .bytes = INT64_MAX / 2};

thread_local Limits allowance = kUnlimited;
thread_local int nesting_depth = 0;

[[noreturn]] void fail_out_of_room() {
  fail("the template needs too much memory: it may grow a value without end. Correct it, or shorten the conversation.");
}

}  // namespace

Budget::Budget(const Limits& limits) { allowance = limits; }
Budget::~Budget() { allowance = kUnlimited; }

void spend(size_t steps) {
  allowance.steps -= static_cast<int64_t>(steps);
  if (allowance.steps < 0)
    fail("the template takes too many steps: it may loop without end. Correct it, or shorten the conversation.");
}

void require_room(size_t count, size_t size) {
  if (allowance.bytes < 0 || (size != 0 && count > static_cast<size_t>(allowance.bytes) / size)) fail_out_of_room();
}

Lease::~Lease() { allowance.bytes += static_cast<int64_t>(bytes_); }

void Lease::resize(size_t bytes) {
  allowance.bytes -= static_cast<int64_t>(bytes) - static_cast<int64_t>(bytes_);
  bytes_ = bytes;
  if (allowance.bytes < 0) fail_out_of_room();
}

Nesting::Nesting() {
  spend(1);
  if (nesting_depth == kDeepestNesting) fail("the template recurses too deeply: a macro may call itself without end.");
  ++nesting_depth;
}

Nesting::~Nesting() { --nesting_depth; }

}  // namespace nybble::text::jinja
