#include "cpu/optim/training.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "platform/threads.h"

namespace rnnfast {
namespace {

constexpr Index kPiece = 8192;

// Evaluates term(task) in parallel, and adds the results in task order.
template <class Term>
double parallel_sum(Index tasks, Index elements_each, const Term& term) {
  std::vector<double> terms(tasks);
  parallel_for(tasks, elements_each * kElementWork, [&](Index task) { terms[task] = term(task); });
  return std::accumulate(terms.begin(), terms.end(), 0.0);
}

// Splits the arrays into pieces of a fixed size, and returns the sum of term(array, range) over
// them.
template <class Arrays, class Size, class Term>
double sum_over_pieces(const Arrays& arrays, Size size_of, const Term& term) {
  std::vector<std::pair<std::size_t, Range>> pieces;
  Index total = 0;
  for (std::size_t array = 0; array < arrays.size(); ++array) {
    const auto size = static_cast<Index>(std::invoke(size_of, arrays[array]));
    for (Index first = 0; first < size; first += kPiece) {
      pieces.emplace_back(array, Range{first, std::min(size, first + kPiece)});
    }
    total += size;
  }
  const auto count = static_cast<Index>(pieces.size());
  return parallel_sum(count, total / std::max<Index>(count, 1), [&](Index piece) {
    return term(arrays[pieces[piece].first], pieces[piece].second);
  });
}

template <class T>
Slots<T> advance(Slots<T> slots, Index elements) {
  for (T*& slot : slots) {
    if (slot != nullptr) slot += elements;
  }
  return slots;
}

template <class T, class Args, class Kernel>
bool apply(Kernel kernel, const Args& args, const std::vector<Update<T>>& updates) {
  const auto failures = [&](const Update<T>& update, Range range) {
    return kernel(args, update.gradient + range.begin, advance(update.from, range.begin),
                  advance(update.to, range.begin), range.size())
               ? 0.0
               : 1.0;
  };
  return sum_over_pieces(updates, &Update<T>::size, failures) == 0;
}

}  // namespace

template <class T>
double Training<T>::cross_entropy(const T* logits, std::span<const Index> targets, Index classes,
                                  T scale, T* gradient) {
  const Kernels<T>& kernel = kernels<T>();
  return parallel_sum(std::ssize(targets), 2 * classes + 64, [&](Index row) -> double {
    T* const row_gradient = gradient == nullptr ? nullptr : gradient + row * classes;
    if (targets[row] >= 0) {
      return kernel.cross_entropy(logits + row * classes, classes, targets[row], scale,
                                  row_gradient);
    }
    if (gradient != nullptr) std::fill_n(row_gradient, classes, T{0});
    return 0;
  });
}

template <class T>
double Training<T>::squared_error(const T* a, const T* b, Index size, T scale, T* gradient) {
  return sum_over_pieces(std::array{size}, std::identity(), [&](Index /*size*/, Range range) {
    return kernels<T>().squared_error(a + range.begin, b + range.begin, range.size(), scale,
                                      gradient + range.begin);
  });
}

template <class T>
double Training<T>::sum_of_squares(const std::vector<std::span<const T>>& arrays) {
  return sum_over_pieces(arrays, std::ranges::size, [](std::span<const T> array, Range range) {
    return kernels<T>().sum_of_squares(array.data() + range.begin, range.size());
  });
}

template <class T>
bool Training<T>::step(const SgdArgs<T>& args, const std::vector<Update<T>>& updates) {
  return apply(kernels<T>().sgd, args, updates);
}

template <class T>
bool Training<T>::step(const AdamArgs<T>& args, const std::vector<Update<T>>& updates) {
  return apply(kernels<T>().adam, args, updates);
}

template <class T>
void Training<T>::add_rows(const T* rows, std::span<const Index> ids, Index width, T* table) {
  const Kernels<T>& kernel = kernels<T>();
  // The threads split the columns, not the rows, so that a repeated id is summed in order and
  // without a race.
  parallel(threads_for(std::ssize(ids) * width * kElementWork / 4), [&](Worker& worker) {
    const Range range = column_range<T>(width, worker.rank(), worker.size());
    for (Index row = 0; row < std::ssize(ids); ++row) {
      kernel.sum_rows({rows + row * width + range.begin, 0}, {}, 1, range.size(),
                      table + ids[row] * width + range.begin, true);
    }
  });
}

template <class T>
void Training<T>::max_pool(const T* y, std::span<const Index> lengths, Index width, T* largest,
                           Index* chosen) {
  const Index rows = std::ssize(lengths);
  const Index frames = std::accumulate(lengths.begin(), lengths.end(), Index{0});
  parallel_for(rows, frames / std::max<Index>(rows, 1) * width * 4 * kElementWork, [&](Index row) {
    T* const best = largest + row * width;
    std::copy_n(y + row * width, width, best);
    // Steps have the width of a float, so that the loop vectorises.
    std::vector<std::int32_t> steps(width);
    for (std::int32_t step = 1; step < lengths[row]; ++step) {
      const T* const values = y + (step * rows + row) * width;
      for (Index column = 0; column < width; ++column) {
        const T value = values[column];
        const T before = best[column];
        const int is_larger = int{!(value <= before)} & int{!std::isnan(before)};
        best[column] = is_larger != 0 ? value : before;
        steps[column] += (step - steps[column]) & -is_larger;
      }
    }
    std::ranges::copy(steps, chosen + row * width);
  });
}

template <class T>
void Training<T>::unpool(const T* values, const Index* chosen, Index steps, Index rows, Index width,
                         T* to) {
  parallel_for(rows, steps * width * kElementWork, [&](Index row) {
    for (Index step = 0; step < steps; ++step)
      std::fill_n(to + (step * rows + row) * width, width, T{0});
    for (Index index = row * width; index < (row + 1) * width; ++index) {
      to[chosen[index] * rows * width + index] = values[index];
    }
  });
}

template <class T>
void Training<T>::drop(const T* from, Index rows, Index width, const Mask& mask, std::uint64_t seed,
                       T* to) {
  const Kernels<T>& kernel = kernels<T>();
  parallel_for(rows, width * kElementWork, [&](Index row) {
    const StepRow position{0, row};
    T* const target = to + row * width;
    kernel.draw_mask(mask, seed, 0, &position, 1, 0, width, {target, width});
    std::transform(target, target + width, from + row * width, target, std::multiplies<>());
  });
}

template struct Training<float>;
template struct Training<double>;

}  // namespace rnnfast
