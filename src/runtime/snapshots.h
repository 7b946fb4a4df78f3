// A recurrent state cannot be taken back. A sequence goes back by way of an earlier one, and reads on from there.
#pragma once

#include <vector>

#include "plan/kv_cache.h"

namespace nybble::runtime {

struct Snapshot {
  int64_t position = 0;  // The tokens before it have been read.
  PageSet state;
  bool is_marked = false;  // Texts are likely to part here, as at the end of a message.
};

// Drops some of a text's snapshots, which are in order, until `most` are left. They stay closest where the text ends,
// since that is where it is most often changed, and marked ones go last.
void thin_out(std::vector<Snapshot>& snapshots, int64_t most);

}  // namespace nybble::runtime
