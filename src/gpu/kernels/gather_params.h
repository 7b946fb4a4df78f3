#pragma once

// The table is [any, length, inner], and the output [any, indices, inner].
struct GatherParams {
  int count;
  int length;
  int indices;
  int inner;
};
