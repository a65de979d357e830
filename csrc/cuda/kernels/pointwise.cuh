// Runs the interpreter's pointwise instructions, one element at a time.
#pragma once

#include "base/random.h"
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

  // A register that is written is never a constant.
  __device__ float& operator[](const StageRegister& stored) const {
    if (stored.kind == StageRegister::Kind::kBuffer) {
      return (*this)[View{stored.data, stored.stride, stored.rows}];
    }
    float* const temporaries = chunk.block_memory(chunk.args.temporaries);
    return temporaries[stored.temporary * thread_count() + thread_index()];
  }
  [[nodiscard]] __device__ Scalar read(const StageRegister& any) const {
    return any.kind == StageRegister::Kind::kConstant ? any.constant : (*this)[any];
  }
};

__device__ __forceinline__ void run_stage(const Instruction* first, const Element& at) {
  for (int index = 0; index < first->stage.length; ++index) {
    const StageCode& code = first[index].stage;
    const Scalar result =
        evaluate(code.opcode, at.read(code.operands[0]), at.read(code.operands[1]),
                 at.read(code.operands[2]), at.read(code.operands[3]));
    at[code.result] = result.raw;
  }
}

__device__ __forceinline__ void run_gather(const GatherCode& code, const Element& at) {
  const auto from_step = static_cast<int>(code.run.from_step);
  const auto to_step = static_cast<int>(code.run.to_step);
  const auto count = static_cast<int>(code.run.count);
  const int distance = at.column - static_cast<int>(code.run.to);
  const int position = to_step == 0 ? 0 : distance / to_step;
  if (position * to_step != distance || position < 0 || position >= count) return;

  const float* const from = at.chunk.at(code.source, at.row, static_cast<int>(code.run.from));
  Scalar value = from[Index{position} * from_step];
  for (int index = 1; to_step == 0 && index < count; ++index) {
    const Scalar next = from[Index{index} * from_step];
    value = code.combine == Combine::kMaximum ? evaluate(Opcode::kMaximum, value, next, next, next)
                                              : value + next;
  }
  float& target = at[code.target];
  target = code.combine == Combine::kAdd ? target + value.raw : value.raw;
}

__device__ __forceinline__ void run_sum(const SumCode& code, Columns columns, const Element& at) {
  if (at.column < code.begin || at.column >= code.end) return;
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
    at[code.input] = centred * *at.chunk.at(code.scale, at.row);
    return;
  }
  const float normalised = (at[code.input] - statistics[0]) * statistics[1];
  at[code.output] = fmaf(gain, normalised, at.or_zero(code.addend));
  at[code.normalised] = normalised;
}

__device__ __forceinline__ void run_mask(const MaskCode& code, const Element& at) {
  const RowInfo& info = at.chunk.row_info(at.row);
  bool is_zero = info.is_reset;
  if (code.kind != Mask::Kind::kResets) {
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
                                                const Instruction* instruction) {
  using Kind = Instruction::Kind;
  const Instruction& code = *instruction;
  const int count = chunk.column_count(code.columns);
  for (int index = thread_index(); index < chunk.rows * count; index += thread_count()) {
    const Element at{chunk, index / count, chunk.first_column(code.columns) + index % count};
    switch (code.kind) {
      case Kind::kSum:
        run_sum(code.sum, code.columns, at);
        break;
      case Kind::kStage:
        run_stage(instruction, at);
        break;
      case Kind::kGather:
        run_gather(code.gather, at);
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
