#pragma once

#include "product_params.h"

#define MOST_JOINED_LAYERS 3

struct FewRowsParams {
  struct ProductParams products[MOST_JOINED_LAYERS];
  float epsilon;  // Of the norm.
};
