// The kernels of commands. Each gives the bits that `gemm` or `run_stage` would.
#pragma once

#include "cpu/kernels/gemm.h"
#include "simd/functions.h"

namespace rnnfast::RNNFAST_TARGET {

// With AVX-512, eight sums already keep both multiply-add units busy.
constexpr int kStripsInUse = kPanelVectors == 1 ? 8 : kMaxStrips;

template <class Accumulator, int kStrips, class T = typename Accumulator::Word>
void multiply_strips(const Command<T>& command) {
  using V = Vec<T>;
  constexpr int kWords = 4;  // in each round of the loop
  const auto& product = *static_cast<const StripProduct<T>*>(command.details);
  const auto each = [](auto body) __attribute__((always_inline)) {
#pragma GCC unroll 12
    for (int strip = 0; strip < kStrips; ++strip) body(strip);
  };
  const auto* const first = product.factors.data();
  std::array<typename Accumulator::Sum, kStrips> sums;
  each([&](int strip)
           __attribute__((always_inline)) { sums[strip] = Accumulator::start(first->left); });
  const auto* const last = &product.factors.back();
  for (const auto* factor = first; factor <= last; ++factor) {
    const T* left = factor->left + Accumulator::kHeader;
    const T* const end = left + factor->depth;
    std::array<const T*, kStrips> weights;
    each([&](int strip) __attribute__((always_inline)) {
      weights[strip] = factor->weights[strip] + Accumulator::kHeader * kPanel<T>;
    });
    const auto add_word = [&](Index word) __attribute__((always_inline)) {
      each([&](int strip) __attribute__((always_inline)) {
        const V right = V::load(weights[strip] + word * kPanel<T>);
        sums[strip] = Accumulator::add(sums[strip], left + word, right);
      });
    };
    for (; end - left >= kWords; left += kWords) {
      unroll<kWords>(add_word);
      each([&](int strip) __attribute__((always_inline)) {
        weights[strip] += kWords * kPanel<T>;
        // The compiler would share one index between the strips, and on Intel's cores an indexed
        // operand makes a multiply-add take two slots.
        asm("" : "+r"(weights[strip]));
      });
    }
    for (Index word = 0; word < end - left; ++word) add_word(word);
  }
  each([&](int strip) __attribute__((always_inline)) {
    const V sum = Accumulator::finish(sums[strip], first->left, first->weights[strip]);
    (sum + V::load(product.addends[strip])).store(product.results[strip]);
  });
}

template <class Accumulator>
constexpr auto kStripProducts = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
  using Function = typename Command<typename Accumulator::Word>::Function;
  return std::array<Function, kMaxStrips>{multiply_strips<Accumulator, kIndex + 1>...};
}(std::make_integer_sequence<int, kStripsInUse>{});

template <class T, Opcode kOpcode>
void apply_to_row(const Command<T>& command) {
  using V = Vec<T>;
  const Index columns = command.columns;
  T* const result = command.result;
  const std::array<const T*, kMaxOperands> operands = command.operands;
  Index column = 0;
  do {
    std::array<V, kMaxOperands> in{};
    unroll<info(kOpcode).operands>(
        [&](auto i) __attribute__((always_inline)) { in[i] = V::load(operands[i] + column); });
    evaluate(kOpcode, in[0], in[1], in[2], in[3]).store(result + column);
    column += V::kLanes;
  } while (column < columns);
}

// A load cannot take its value from a recent partial store, and waits for it to reach the cache. So
// the padded side is always accessed in whole vectors.
template <class T>
void copy_to_padded(const T* from, Index columns, T* to) {
  for_each_vector<T>(columns, [&](auto load, auto /*store*/) __attribute__((always_inline)) {
    load(from).store(to);
    to += Vec<T>::kLanes;
  });
}

template <class T>
void copy_from_padded(const T* from, Index columns, T* to) {
  for_each_vector<T>(columns, [&](auto /*load*/, auto store) __attribute__((always_inline)) {
    store(to, Vec<T>::load(from));
    from += Vec<T>::kLanes;
  });
}

template <class T>
constexpr auto kCommandTable = []<int... kOpcode>(std::integer_sequence<int, kOpcode...>) {
  return CommandKernels<T>{Vec<T>::kLanes,
                           kStripsInUse,
                           {apply_to_row<T, static_cast<Opcode>(kOpcode)>...},
                           copy_to_padded<T>,
                           copy_from_padded<T>};
}(std::make_integer_sequence<int, kOpcodes.size()>{});

}  // namespace rnnfast::RNNFAST_TARGET
