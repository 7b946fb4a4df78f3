#pragma once

struct RouteParams {
  int experts;
  int chosen;
};
