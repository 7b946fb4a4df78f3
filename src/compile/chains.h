#pragma once

#include "plan/backend.h"

namespace nybble {

// Rewrites neighbouring layers as one ConvChain, where their backend chooses that and nothing else uses what each hands
// to the next. It follows lowering, since it depends on the layers' methods. Branches are left alone.
void fuse_chains(Plan& plan, Backends backends);

}  // namespace nybble
