// Runs a stage's pointwise maths over a tile.
#pragma once

#include "cells/registry.h"
#include "cpu/kernels/kernels.h"
#include "simd/activations.h"

namespace rnnfast::RNNFAST_TARGET {

template <class T>
RNNFAST_INLINE T* element(Matrix<T> matrix, Index row, Index column) {
  return matrix.data + row * matrix.stride + column;
}

template <class T, class Maths>
void stage_forward(const StageArgs<T>& args) {
  using V = Vec<T>;
  constexpr int kCount = Maths::kInputs.size();
  for (Index row = 0; row < args.rows; ++row) {
    for (Index column = 0; column < args.columns; column += V::kLanes) {
      std::array<V, kCount> in;
      unroll<kCount>([&](auto i) __attribute__((always_inline)) {
        in[i] = V::load(element(args.inputs[i], row, column));
      });
      Maths::forward(in).store(element(args.output, row, column));
      unroll<kCount>([&](auto i) __attribute__((always_inline)) {
        if constexpr (Maths::kInputs[i] == Keep::kRewritten) {
          in[i].store(element(args.inputs[i], row, column));
        }
      });
    }
  }
}

template <class T, class Maths>
void stage_backward(const StageArgs<T>& args) {
  using V = Vec<T>;
  constexpr int kCount = Maths::kInputs.size();
  for (Index row = 0; row < args.rows; ++row) {
    for (Index column = 0; column < args.columns; column += V::kLanes) {
      const auto kept = [&](Keep keep, Matrix<T> matrix) __attribute__((always_inline)) {
        return keep == Keep::kNothing ? V(0) : V::load(element(matrix, row, column));
      };
      std::array<V, kCount> in;
      unroll<kCount>([&](auto i) __attribute__((always_inline)) {
        constexpr Keep kKeep = Maths::kInputs[i];
        in[i] = kept(kKeep, args.inputs[i]);
      });
      const std::array<V, kCount> gradients = Maths::backward(
          in, kept(Maths::kOutput, args.output), V::load(element(args.d_output, row, column)));
      unroll<kCount>([&](auto i) __attribute__((always_inline)) {
        if (args.d_inputs[i].data == nullptr) return;
        T* const to = element(args.d_inputs[i], row, column);
        ((args.add >> i & 1U) != 0 ? V::load(to) + gradients[i] : gradients[i]).store(to);
      });
    }
  }
}

template <class T, class List>
struct StageTables;

template <class T, class... Maths>
struct StageTables<T, MathsList<Maths...>> {
  using Stage = typename Kernels<T>::Stage;
  static constexpr std::array<Stage, sizeof...(Maths)> kForward{stage_forward<T, Maths>...};
  static constexpr std::array<Stage, sizeof...(Maths)> kBackward{stage_backward<T, Maths>...};
};

}  // namespace rnnfast::RNNFAST_TARGET
