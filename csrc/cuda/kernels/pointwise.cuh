// Runs the interpreter's pointwise instructions, one element at a time.
#pragma once

#include <utility>

#include "base/random.h"
#include "cells/registry.h"
#include "cuda/kernels/chunk.cuh"
#include "cuda/kernels/scalar.cuh"

namespace rnnfast::gpu {

struct Element {
  const ChunkContext& chunk;
  int row;
  int column;

  __device__ float& operator[](const View& view) const { return *chunk.at(view, row, column); }
  [[nodiscard]] __device__ float or_zero(const View& view) const {
    return view.data == nullptr ? 0 : (*this)[view];
  }
  __device__ void contribute(const View& view, float value, bool add) const {
    float& to = (*this)[view];
    to = add ? to + value : value;
  }
};

// Device code cannot index a host constexpr array, but it can read a scalar constant made from one.
template <class Maths, int kInput>
constexpr Keep kKeep = Maths::kInputs[kInput];

template <class Maths, int... kInput>
__device__ __forceinline__ void stage_forward(const StageCode& code, const Element& at,
                                              std::integer_sequence<int, kInput...> /*inputs*/) {
  std::array<Scalar, sizeof...(kInput)> in{at[code.inputs[kInput]]...};
  at[code.output] = Maths::forward(in).raw;
  const auto rewrite = [&](Keep keep, const View& view, Scalar value) {
    if (keep == Keep::kRewritten) at[view] = value.raw;
  };
  (rewrite(kKeep<Maths, kInput>, code.inputs[kInput], in[kInput]), ...);
}

template <class Maths, int... kInput>
__device__ __forceinline__ void stage_backward(const StageCode& code, const Element& at,
                                               std::integer_sequence<int, kInput...> /*inputs*/) {
  const auto kept = [&](Keep keep, const View& view) {
    return Scalar(keep == Keep::kNothing ? 0 : at[view]);
  };
  const std::array<Scalar, sizeof...(kInput)> in{
      kept(kKeep<Maths, kInput>, code.inputs[kInput])...};
  const auto gradients =
      Maths::backward(in, kept(Maths::kOutput, code.output), Scalar(at[code.d_output]));
  const auto pass_on = [&](int input, Scalar gradient) {
    if (code.d_inputs[input].data == nullptr) return;
    at.contribute(code.d_inputs[input], gradient.raw, (code.add >> input & 1U) != 0);
  };
  (pass_on(kInput, gradients[kInput]), ...);
}

template <class Maths>
using InputsOf = std::make_integer_sequence<int, Maths::kInputs.size()>;

template <bool kBackward, class Maths, class... Others>
__device__ __forceinline__ void run_stage(const StageCode& code, const Element& at, int maths,
                                          MathsList<Maths, Others...> /*list*/) {
  if (maths > 0) {
    if constexpr (sizeof...(Others) > 0) {
      run_stage<kBackward>(code, at, maths - 1, MathsList<Others...>{});
    }
  } else if constexpr (kBackward) {
    stage_backward<Maths>(code, at, InputsOf<Maths>{});
  } else {
    stage_forward<Maths>(code, at, InputsOf<Maths>{});
  }
}

__device__ __forceinline__ void run_sum(const SumCode& code, Columns columns, const Element& at) {
  const ChunkContext& chunk = at.chunk;
  const float addend = at.or_zero(code.addend);
  Index result =
      code.first_result + Index{at.row} * columns.own + at.column - chunk.first_column(columns);
  float sum = 0;
  for (int index = 0; index < code.count; ++index) {
    sum += chunk.results()[result];
    result += Index{chunk.args.chunk_rows} * columns.own;
  }
  at[code.target] = sum + addend;
}

__device__ __forceinline__ void run_norm(const NormCode& code, bool backward, const Element& at) {
  const float* const statistics = at.chunk.results() + code.statistics + 2 * Index{at.row};
  const float gain = at[code.gain];
  if (backward) {
    const float centred =
        at[code.output] * gain - statistics[0] - at[code.normalised] * statistics[1];
    at.contribute(code.input, centred * *at.chunk.at(code.scale, at.row), code.add);
    return;
  }
  const float normalised = (at[code.input] - statistics[0]) * statistics[1];
  at[code.output] = fmaf(gain, normalised, at.or_zero(code.addend));
  at[code.normalised] = normalised;
}

__device__ __forceinline__ void run_mask(const MaskCode& code, const Element& at) {
  const RowInfo& info = at.chunk.row_info(at.row);
  bool is_zero = code.kind == Mask::Kind::kResets && info.is_reset;
  if (code.kind == Mask::Kind::kPerStep || code.kind == Mask::Kind::kPerCall) {
    const Index step = code.kind == Mask::Kind::kPerStep ? code.first_step + info.step : 0;
    const std::uint64_t key = row_key(code.stream_key, step, info.row);
    is_zero = draw(key, code.first_unit + at.column) < code.threshold;
  }
  at[code.target] = is_zero ? 0 : code.kept;
}

__device__ __forceinline__ void run_move(const MoveCode& code, const Element& at) {
  using RowFilter = MoveCode::RowFilter;
  const RowInfo& info = at.chunk.row_info(at.row);
  if (code.filter == RowFilter::kFirstStep && info.previous >= 0) return;
  if (code.filter == RowFilter::kLastStep && !info.is_last) return;
  const int row = code.filter == RowFilter::kPreviousRows ? info.previous : info.row;
  float& external = code.external[info.step * code.step_stride + row * code.row_stride + at.column];
  if (code.direction == MoveCode::Direction::kIn) {
    at[code.buffer] = external;
  } else {
    external = code.direction == MoveCode::Direction::kAddOut ? external + at[code.buffer]
                                                              : at[code.buffer];
  }
}

// The mapping of elements to threads depends only on the width, so a thread can read the previous
// instruction's result without synchronising.
__device__ __forceinline__ void run_instruction(const ChunkContext& chunk,
                                                const Instruction& code) {
  using Kind = Instruction::Kind;
  const int count = chunk.column_count(code.columns);
  for (int index = thread_index(); index < chunk.rows * count; index += thread_count()) {
    const Element at{chunk, index / count, chunk.first_column(code.columns) + index % count};
    switch (code.kind) {
      case Kind::kSum:
        run_sum(code.sum, code.columns, at);
        break;
      case Kind::kStage:
        run_stage<false>(code.stage, at, code.stage.maths, AllMaths{});
        break;
      case Kind::kStageGradient:
        run_stage<true>(code.stage, at, code.stage.maths, AllMaths{});
        break;
      case Kind::kNorm:
      case Kind::kNormGradient:
        run_norm(code.norm, code.kind == Kind::kNormGradient, at);
        break;
      case Kind::kMask:
        run_mask(code.mask, at);
        break;
      case Kind::kMove:
        run_move(code.move, at);
        break;
    }
  }
}

}  // namespace rnnfast::gpu
