#pragma once

#include "ir/builder.h"

namespace nybble {

// A transposed convolution of channels-first x, with weights [inputs, outputs / groups, kernel...] and an optional
// bias. The window's pads crop the output; those after it may be negative, and then extend it.
//
// It becomes an ordinary convolution with a set of output channels for each position within a stride, which are then
// dealt out in space. So no backend needs to know of it, and no tap multiplies the gaps between inputs. A kernel that
// is not a multiple of the stride is filled up with zeros.
ValueId transposed_conv(Builder& builder, ValueId x, ValueId weights, ValueId bias, const Window& window,
                        int64_t groups);

}  // namespace nybble
