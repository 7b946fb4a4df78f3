#pragma once

#include "nybble/error.h"

namespace nybble {

// A device could not do something that the CPU may still do. The message gives the cause alone, with no remedy and no
// full stop: whoever catches it either falls back or adds those.
class DeviceError : public Error {
 public:
  using Error::Error;
};

// Its compiler failed, which may not last.
class BuildError : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

}  // namespace nybble
