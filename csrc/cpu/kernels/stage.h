// The pointwise interpreter, which runs a stage's instructions over a tile.
//
// It cuts the tile into blocks of a few hundred elements, and runs one instruction at a time on a
// block. That is long enough to hide the call of each instruction's loop, and short enough for the
// block's operands and temporaries to stay in the L1 cache.
#pragma once

#include "cpu/kernels/kernels.h"
#include "simd/functions.h"

namespace rnnfast::RNNFAST_TARGET {

constexpr Index kBlockElements = 512;
// A stage's constants and temporaries lie on the stack. If there are many, blocks are smaller.
constexpr Index kArenaBytes = 32768;
static_assert(kArenaBytes / kLineBytes >= kMaxStageRegisters);

template <class T, Opcode kOpcode>
void run_instruction(const StageInstruction& instruction, const Matrix<T>* registers, Index rows,
                     Index columns) {
  using V = Vec<T>;
  constexpr int kCount = info(kOpcode).operands;
  Matrix<T> result = registers[instruction.result];
  std::array<Matrix<T>, kCount> operands;
  unroll<kCount>([&](auto i) __attribute__((always_inline)) {
    operands[i] = registers[instruction.operands[i]];
  });
  for (Index row = 0; row < rows; ++row) {
    for (Index panel = 0; panel < columns; panel += kPanel<T>) {
#pragma GCC unroll 2
      for (Index lane = 0; lane < kPanel<T>; lane += V::kLanes) {
        std::array<V, kMaxOperands> in{};
        unroll<kCount>([&](auto i) __attribute__((always_inline)) {
          in[i] = V::load(operands[i].data + panel + lane);
        });
        evaluate(kOpcode, in[0], in[1], in[2], in[3]).store(result.data + panel + lane);
      }
    }
    result.data += result.stride;
    unroll<kCount>([&](auto i)
                       __attribute__((always_inline)) { operands[i].data += operands[i].stride; });
  }
}

template <class T>
constexpr auto kInstructionLoops = []<int... kOpcode>(std::integer_sequence<int, kOpcode...>) {
  return std::array{run_instruction<T, static_cast<Opcode>(kOpcode)>...};
}(std::make_integer_sequence<int, kOpcodes.size()>{});

template <class T>
RNNFAST_INLINE void run_block(const StageArgs<T>& args, Index rows, Index columns) {
  for (Index index = 0; index < args.instruction_count; ++index) {
    const StageInstruction& instruction = args.instructions[index];
    kInstructionLoops<T>[static_cast<int>(instruction.opcode)](instruction, args.registers, rows,
                                                               columns);
  }
}

template <class T>
void run_stage(const StageArgs<T>& args) {
  const Index own = args.constant_count + args.temporaries;
  constexpr Index kArena = kArenaBytes / sizeof(T);
  const Index room =
      own * kBlockElements <= kArena ? kBlockElements : kArena / own / kPanel<T> * kPanel<T>;
  const Index block_columns = args.columns < room ? args.columns : room;
  const Index block_rows = args.rows * block_columns <= room ? args.rows : room / block_columns;

  alignas(kLineBytes) std::array<T, kArena> arena;
  Matrix<T>* const registers = args.registers;
  for (Index index = 0; index < own; ++index) {
    const bool is_constant = index < args.constant_count;
    T* const data = arena.data() + index * room;
    registers[args.buffer_count + index] = {data, is_constant ? 0 : block_columns};
    for (Index column = 0; is_constant && column < block_columns; column += Vec<T>::kLanes) {
      Vec<T>(static_cast<T>(args.constants[index])).store(data + column);
    }
  }

  // A step of one row takes a few hundred nanoseconds, so even the loops below would show in it.
  if (block_rows == args.rows && block_columns == args.columns) {
    run_block(args, args.rows, args.columns);
    return;
  }
  std::array<T*, kMaxStageRegisters> starts;
  for (Index index = 0; index < args.buffer_count; ++index) starts[index] = registers[index].data;
  for (Index row = 0; row < args.rows; row += block_rows) {
    for (Index column = 0; column < args.columns; column += block_columns) {
      for (Index index = 0; index < args.buffer_count; ++index) {
        registers[index].data = starts[index] + row * registers[index].stride + column;
      }
      run_block(args, args.rows - row < block_rows ? args.rows - row : block_rows,
                args.columns - column < block_columns ? args.columns - column : block_columns);
    }
  }
}

}  // namespace rnnfast::RNNFAST_TARGET
