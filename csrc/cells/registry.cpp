#include "cells/registry.h"

namespace rnnfast {
namespace {

template <class... Maths>
MathsTypes types_of(MathsList<Maths...> /*list*/) {
  static const std::array<std::type_index, sizeof...(Maths)> types{typeid(Maths)...};
  return types;
}

}  // namespace

CellRegistry built_in_cells() { return {kCells, types_of(AllMaths{})}; }

}  // namespace rnnfast
