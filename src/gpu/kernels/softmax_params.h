#pragma once

struct SoftmaxParams {
  int length;
  int is_log;
};
