#pragma once

struct CountParams {
  int count;
};
