#pragma once

#include "nybble/dtype.h"        // IWYU pragma: export
#include "nybble/error.h"        // IWYU pragma: export
#include "nybble/model.h"        // IWYU pragma: export
#include "nybble/options.h"      // IWYU pragma: export
#include "nybble/tensor.h"       // IWYU pragma: export
#include "nybble/tensor_info.h"  // IWYU pragma: export
