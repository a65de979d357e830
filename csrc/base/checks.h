// Checks of a caller's arguments. They throw std::invalid_argument, which Python sees as
// ValueError.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "base/index.h"

namespace rnnfast {

inline void require(bool holds, std::string_view message) {
  if (!holds) throw std::invalid_argument(std::string(message));
}

// `subject` ends in a verb: "rows holds" gives "rows holds 9, but must be from 0 to 3".
[[noreturn]] inline void refuse_out_of_range(const std::string& subject, Index value, Index low,
                                             Index high, const std::string& remark = "") {
  throw std::invalid_argument(subject + " " + std::to_string(value) + ", but must be from " +
                              std::to_string(low) + " to " + std::to_string(high) + remark);
}

inline void require_in_range(const char* subject, Index value, Index low, Index high) {
  if (value < low || value > high) refuse_out_of_range(subject, value, low, high);
}

}  // namespace rnnfast
