// A language model has a few channels that are far larger than the rest, whatever it reads. So a run on made-up tokens
// shows which weights must be rounded best, with no data and in a small share of the time that quantising takes.
#pragma once

#include "import/import.h"
#include "nybble/options.h"

namespace nybble::runtime {

// Gives the layers of a decoder their Weights::importance, if the options quantise any to fewer than 8 bits. Its graph
// must not be rewritten yet: the result is the same for every backend.
void weigh_channels(ImportedModel& model, const Options& options);

// Of channels' squares: the mean without the largest tenth, since a few can be thousands of times the others.
double usual_square(std::vector<double> squares);

}  // namespace nybble::runtime
