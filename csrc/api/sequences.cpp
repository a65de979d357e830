#include "api/sequences.h"

#include "platform/limits.h"
#include "platform/threads.h"

namespace rnnfast {
namespace {

constexpr Index kMaxCount = INT32_MAX;

Index checked_rows(const Plan& plan, Index rows, Index element_bytes) {
  require_in_range("batch_size is", rows, 1, kMaxCount);
  double bytes = 0;
  for (const auto& [slots, width] : plan.states) {
    bytes += 2 * static_cast<double>(slots * width * element_bytes) * static_cast<double>(rows);
  }
  // The system might overcommit the states, and then kill the process as they are filled.
  if (bytes > static_cast<double>(memory_limit_bytes())) throw std::bad_alloc();
  return rows;
}

}  // namespace

template <class T>
Sequences<T>::States::States(const Plan& plan, Index rows) {
  arrays.reserve(plan.states.size());
  for (const auto& [slots, width] : plan.states) {
    data.push_back(arrays.emplace_back(slots * rows * width).data());
  }
}

template <class T>
Sequences<T>::Sequences(std::shared_ptr<const PackedModel<T>> model, Index rows, Index max_steps,
                        int threads)
    : model_(std::move(model)),
      rows_(checked_rows(model_->plan, rows, sizeof(T))),
      is_bidirectional_(std::ranges::any_of(model_->plan.passes, &Program::reverse)),
      is_tiny_(is_tiny(model_->plan)),
      states_(model_->plan, rows),
      chosen_states_(model_->plan, rows),
      is_chosen_(rows) {
  require_in_range("max_steps is", max_steps, 1, kMaxCount);
  reserve(max_steps, threads);
  if (can_bind(model_->plan)) bound_ = std::make_unique<BoundStep<T>>(model_->plan, model_->packed);
  for (Index row = 0; row < rows; ++row) reset(row);
}

template <class T>
void Sequences<T>::set_threads(int threads) {
  require_in_range("threads is", threads, 1, kMaxThreads);
  reserve(max_steps_, threads);
}

template <class T>
void Sequences<T>::reserve(Index steps, int threads) {
  const Index width = model_->input_size() + model_->output_size();
  if (static_cast<double>(steps * rows_) * static_cast<double>(width * sizeof(T)) >
      static_cast<double>(memory_limit_bytes())) {
    throw std::bad_alloc();
  }
  const Batch largest{
      .steps = steps, .rows = rows_, .threads = threads > 0 ? threads : thread_count()};
  // The old memory stays until the new is complete, so that a failure changes nothing.
  Workspace<T> larger;
  rnnfast::reserve(model_->plan, model_->packed, largest, larger);
  if constexpr (!std::is_same_v<T, float>) converted_.resize(steps * rows_ * width);
  workspace_ = std::move(larger);
  max_steps_ = steps;
  threads_ = threads;
}

template <class T>
void Sequences<T>::check_and_run(const Index* chosen, Index count, const float* x, float* y,
                                 Index steps) {
  require_in_range("steps is", steps, 0, kMaxCount);
  if (chosen != nullptr) {
    require_in_range("count is", count, 0, rows_);
    check_chosen({chosen, static_cast<std::size_t>(count)});
  }
  if (steps == 0 || count == 0) return;
  check_arrays(x, y, steps * count);
  if (steps > max_steps_) reserve(steps, threads_);

  const Batch batch{.steps = steps, .rows = count, .threads = threads_};
  if constexpr (std::is_same_v<T, float>) {
    advance(chosen, batch, x, y);
  } else {
    T* const output = std::copy_n(x, steps * count * model_->input_size(), converted_.data());
    advance(chosen, batch, converted_.data(), output);
    std::copy_n(output, steps * count * model_->output_size(), y);
  }
  // A reversed pass cannot go on from where it ended, so each run is a whole sequence.
  for (Index index = 0; is_bidirectional_ && index < count; ++index) {
    reset(chosen != nullptr ? chosen[index] : index);
  }
}

template <class T>
void Sequences<T>::check_chosen(std::span<const Index> chosen) {
  for (const Index row : chosen) {
    require_in_range("rows holds", row, 0, rows_ - 1);
    is_chosen_[row] = false;
  }
  for (const Index row : chosen) {
    if (is_chosen_[row])
      throw std::invalid_argument("rows holds " + std::to_string(row) + " twice");
    is_chosen_[row] = true;
  }
}

template <class T>
void Sequences<T>::check_arrays(const float* x, const float* y, std::uintptr_t rows) const {
  require(x != nullptr && y != nullptr, "x and y must not be null");
  if (!refuses_overlap) return;
  const auto from = reinterpret_cast<std::uintptr_t>(x);
  const auto to = reinterpret_cast<std::uintptr_t>(y);
  const Index inputs = model_->input_size();
  const Index outputs = model_->output_size();
  require(to >= from + rows * inputs * sizeof(float) ||
              from >= to + rows * outputs * sizeof(float) ||
              (from == to && inputs == outputs && !is_bidirectional_),
          "x and y overlap: they may be one array only if the input and the output have one size, "
          "and the layer has one direction");
}

template <class T>
void Sequences<T>::advance(const Index* chosen, const Batch& batch, const T* x, T* y) {
  if (!bound_ || batch.rows > 1 || !(is_tiny_ || (batch.steps == 1 && threads_ == 1))) {
    drive(chosen, batch, x, y);
    return;
  }
  const Index inputs = model_->input_size();
  const Index outputs = model_->output_size();
  const FloatMode mode(FloatMode::kKernels);
  if (const Index row = chosen != nullptr ? *chosen : 0; row != bound_row_) {
    release_bound_row();
    bound_->load_state(states_.data, rows_, row);
    bound_row_ = row;
  }
  for (Index step = 0; step < batch.steps; ++step)
    bound_->run(x + step * inputs, y + step * outputs);
}

template <class T>
void Sequences<T>::drive(const Index* chosen, const Batch& batch, const T* x, T* y) {
  const Plan& plan = model_->plan;
  const auto move_chosen = [&](bool is_back) {
    for (Index index = 0; chosen != nullptr && index < batch.rows; ++index) {
      for (std::size_t array = 0; array < plan.states.size(); ++array) {
        const auto [slots, width] = plan.states[array];
        for (Index slot = 0; slot < slots; ++slot) {
          T* const kept = states_.data[array] + (slot * rows_ + chosen[index]) * width;
          T* const working = chosen_states_.data[array] + (slot * batch.rows + index) * width;
          std::copy_n(is_back ? working : kept, width, is_back ? kept : working);
        }
      }
    }
  };
  const Index inputs = model_->input_size();
  const Index outputs = model_->output_size();
  const Arrays<T> arrays{{Sequence<T>{const_cast<T*>(x), batch.rows * inputs, inputs},
                          Sequence<T>{y, batch.rows * outputs, outputs}},
                         chosen != nullptr ? chosen_states_.data : states_.data};
  release_bound_row();
  move_chosen(false);
  forward<T>(plan, model_->weights, batch, arrays, workspace_, nullptr);
  move_chosen(true);
}

template <class T>
void Sequences<T>::release_bound_row() {
  if (bound_row_ >= 0) bound_->store_state(states_.data, rows_, bound_row_);
  bound_row_ = -1;
}

template <class T>
template <class Body>
void Sequences<T>::for_each_slot(Index row, const Body& body) {
  require_in_range("row is", row, 0, rows_ - 1);
  release_bound_row();
  Index offset = 0;
  for (std::size_t array = 0; array < states_.data.size(); ++array) {
    const auto [slots, width] = model_->plan.states[array];
    for (Index slot = 0; slot < slots; ++slot, offset += width) {
      body(states_.data[array] + (slot * rows_ + row) * width, offset, width);
    }
  }
}

template <class T>
void Sequences<T>::get_state(Index row, float* state) {
  require(state != nullptr || model_->start.empty(), "state must not be null");
  for_each_slot(row, [&](const T* slot, Index offset, Index width) {
    std::copy_n(slot, width, state + offset);
  });
}

template <class T>
void Sequences<T>::set_state(Index row, const float* state) {
  require(state != nullptr || model_->start.empty(), "state must not be null");
  for_each_slot(
      row, [&](T* slot, Index offset, Index width) { std::copy_n(state + offset, width, slot); });
}

template <class T>
void Sequences<T>::reset(Index row) {
  for_each_slot(row, [&](T* slot, Index offset, Index width) {
    std::copy_n(model_->start.data() + offset, width, slot);
  });
}

template class Sequences<float>;
template class Sequences<double>;

}  // namespace rnnfast
