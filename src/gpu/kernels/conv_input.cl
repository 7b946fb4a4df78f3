// Reads one group's channels of x, four at a time. With RAGGED_INPUT they are not whole quads.
#include "conv_params.h"
#include "storage.cl"

// `first` is the index of the group's first channel in some pixel.
#if RAGGED_INPUT
#define load_channels(x, first, channel, channels) load_some(X, x, (first) + (channel), (channels) - (channel))
#else
#define load_channels(x, first, channel, channels) load4(X, x, (first) + (channel))
#endif
