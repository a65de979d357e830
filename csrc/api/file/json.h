// Reads values from untrusted JSON, without the silent conversions that the parser allows.
//
// A value is never copied, compared or printed, as those recurse, and a file may nest deeply enough
// to overflow the stack.
#pragma once

#include <nlohmann/json.hpp>

#include "base/checks.h"

namespace rnnfast {

using Json = nlohmann::json;

inline Index integer(const Json& value) {
  constexpr Index kLimit = Index{1} << 62;
  const bool fits = value.is_number_unsigned() ? value.get<std::uint64_t>() < kLimit
                                               : value.is_number_integer() && value > -kLimit;
  require(fits, "it has another value in place of an integer");
  return value.get<Index>();
}

inline const Json::array_t& items(const Json& value) {
  require(value.is_array(), "it has another value in place of a list");
  return value.get_ref<const Json::array_t&>();
}

inline std::vector<Index> integers(const Json& value) {
  std::vector<Index> found;
  for (const Json& item : items(value)) found.push_back(integer(item));
  return found;
}

inline const std::string& text(const Json& value) {
  require(value.is_string(), "it has another value in place of a string");
  return value.get_ref<const std::string&>();
}

inline const Json& item_at(const Json& list, Index index) {
  require_in_range("an index is", index, 0, std::ssize(items(list)) - 1);
  return list[index];
}

// Returns whether an object has this key, with a value other than null.
inline bool has(const Json& object, const char* key) {
  return object.contains(key) && !object[key].is_null();
}

}  // namespace rnnfast
