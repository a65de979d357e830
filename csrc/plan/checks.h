// Refusals of a caller's mistakes, which Python sees as ValueError.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

namespace rnnfast {

inline void require(bool holds, std::string_view message) {
  if (!holds) throw std::invalid_argument(std::string(message));
}

}  // namespace rnnfast
