// Layer norm without its gain, forward and backward.
#pragma once

#include <limits>

#include "cpu/kernels.h"
#include "simd/shuffle.h"

namespace rnnfast::RNNFAST_TARGET {

// The mean over all parts of term(part, load), where `load` pads a row's end with its `fill`.
template <class T, class Term>
RNNFAST_INLINE T mean_over_parts(const NormArgs<T>& args, Term term) {
  Vec<T> total = 0;
  Index count = 0;
  for (int index = 0; index < args.part_count; ++index) {
    const auto& part = args.parts[index];
    Vec<T> sum = 0;
    for_each_vector<T>(part.width, [&](auto load, auto) { sum = sum + term(part, load); });
    total = total + sum;
    count += part.width;
  }
  return sum_of_lanes(total) / static_cast<T>(count);
}

template <class T>
void norm_forward(const NormArgs<T>& args) {
  using V = Vec<T>;
  constexpr T kEpsilon = 1e-5;
  for (Index row = 0; row < args.rows; ++row) {
    const auto input = [&](const auto& part) { return part.input.data + row * part.input.stride; };
    const T mean =
        mean_over_parts(args, [&](const auto& part, auto load) { return load(input(part)); });
    const auto variance = [&](T unit) {
      return mean_over_parts(args, [&](const auto& part, auto load) {
        const V deviation = (load(input(part), mean) - mean) * unit;
        return deviation * deviation;
      });
    };
    T scale = 1 / square_root(V(variance(1) + kEpsilon)).raw[0];
    if (scale == 0) {
      // The squares overflowed: take them in smaller units.
      constexpr T kUnit = V::kSingle ? 0x1p-80 : 0x1p-600;
      scale = kUnit / square_root(V(variance(kUnit))).raw[0];
    }

    if (args.write_scale) args.scale.data[row * args.scale.stride] = scale;
    for (int index = 0; index < args.part_count; ++index) {
      const auto& part = args.parts[index];
      T* const output = part.output.data + row * part.output.stride;
      for (Index column = part.begin; column < part.end; column += V::kLanes) {
        ((V::load(input(part) + column) - mean) * scale).store(output + column);
      }
    }
  }
}

template <class T>
void norm_backward(const NormArgs<T>& args) {
  using V = Vec<T>;
  for (Index row = 0; row < args.rows; ++row) {
    const auto at = [&](Matrix<T> matrix) { return matrix.data + row * matrix.stride; };
    const T mean =
        mean_over_parts(args, [&](const auto& part, auto load) { return load(at(part.d_output)); });
    const T along = mean_over_parts(args, [&](const auto& part, auto load) {
      return load(at(part.d_output)) * load(at(part.output));
    });
    const T scale = *at(args.scale);

    for (int index = 0; index < args.part_count; ++index) {
      const auto& part = args.parts[index];
      for (Index column = part.begin; column < part.end; column += V::kLanes) {
        const V gradient = (V::load(at(part.d_output) + column) - mean -
                            V::load(at(part.output) + column) * along) *
                           scale;
        T* const to = at(part.input) + column;
        (part.add ? V::load(to) + gradient : gradient).store(to);
      }
    }
  }
}

}  // namespace rnnfast::RNNFAST_TARGET
