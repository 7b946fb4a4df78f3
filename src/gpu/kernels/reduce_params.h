#pragma once

// The input is [any, length, inner].
struct ReduceParams {
  int outputs;
  int length;
  int inner;
};
