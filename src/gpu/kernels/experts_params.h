#pragma once

#include "product_params.h"

struct ExpertsParams {
  struct ProductParams product;  // Its rows are those of x.
  int experts;
  int panels;  // Of each.
  int choices_per_row;
};
