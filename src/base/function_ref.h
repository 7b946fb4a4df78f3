#pragma once

#include <type_traits>
#include <utility>

namespace nybble {

template <class Signature>
class FunctionRef;

// Refers to a callable without owning it, so passing one never allocates.
template <class Result, class... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <class Callable>
    requires std::is_invocable_r_v<Result, const Callable&, Args...>
  FunctionRef(const Callable& callable)  // NOLINT(google-explicit-constructor)
      : callable_(&callable), call_([](const void* target, Args... arguments) -> Result {
          return (*static_cast<const Callable*>(target))(std::forward<Args>(arguments)...);
        }) {}

  Result operator()(Args... arguments) const { return call_(callable_, std::forward<Args>(arguments)...); }

 private:
  const void* callable_;
  Result (*call_)(const void*, Args...);
};

}  // namespace nybble
