#pragma once

#define LITERAL_WORDS 32

// `count` bytes, and where they go.
struct LiteralParams {
  int first;
  int count;
  int words[LITERAL_WORDS];
};
