// The suites that every backend passes.
#pragma once

#include <array>
#include <vector>

#include "conformance/subject.h"

namespace nybble::conformance {

std::vector<Suite> attention_suites();
std::vector<Suite> elementwise_suites();
std::vector<Suite> mixture_suites();
std::vector<Suite> movement_suites();
std::vector<Suite> pool_suites();
std::vector<Suite> product_suites();
std::vector<Suite> row_suites();

inline constexpr std::array kSuiteFamilies = {attention_suites, elementwise_suites, mixture_suites, movement_suites,
                                              pool_suites,      product_suites,     row_suites};

}  // namespace nybble::conformance
