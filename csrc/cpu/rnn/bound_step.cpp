#include "cpu/rnn/bound_step.h"

#include <bit>
#include <stdexcept>

#include "cpu/rnn/row_window.h"

namespace rnnfast {
namespace {

// Products with the same operands, which may all run at the place of the first.
using Gates = std::vector<const ProductOp*>;

bool have_same_operands(const ProductOp& a, const ProductOp& b) {
  return std::ranges::equal(a.factors, b.factors, [](const Factor& one, const Factor& other) {
    return one.operand == other.operand && one.first == other.first && one.depth == other.depth;
  });
}

// Adds a product to the latest group that has its operands, unless it would then run before a
// product that it adds to. No product of a phase reads another's target as an operand.
void merge(const ProductOp& op, std::vector<Gates>& groups) {
  const auto precedes = [&](const ProductOp* earlier) {
    return earlier->target == op.target || earlier->target == op.addend;
  };
  for (auto group = groups.rbegin(); group != groups.rend(); ++group) {
    if (std::ranges::any_of(*group, precedes)) break;
    if (have_same_operands(op, *group->front())) {
      group->push_back(&op);
      return;
    }
  }
  groups.push_back({&op});
}

bool can_bind(const Phases& phases) {
  return std::ranges::all_of(phases, [](const Phase& phase) {
    return std::ranges::none_of(phase.ops, [](const Op& op) {
      const auto* product = std::get_if<ProductOp>(&op);
      return std::holds_alternative<MaskOp>(op) || (product != nullptr && product->is_lookup);
    });
  });
}

}  // namespace

bool can_bind(const Plan& plan) {
  // Commands do not tile a row, so all the values of a step should fit in the L2 cache.
  constexpr Index kMaxElements = Index{1} << 15;
  Index elements = 0;
  for (const Program& pass : plan.passes) {
    if (pass.reverse || !can_bind(pass.forward.hoisted) || !can_bind(pass.forward.step)) {
      return false;
    }
    elements += pass.elements;
  }
  return elements <= kMaxElements && plan.widths[kCellsArray] == 0;
}

bool is_tiny(const Plan& plan) {
  Index work = 0;
  for (const Program& pass : plan.passes) work += pass.hoisted_weights + pass.recurrent_weights;
  return work <= kTinyWork;
}

template <class T>
class BoundStep<T>::Binder {
 public:
  Binder(BoundStep& step, const Packed<T>& packed) : step_(step), packed_(packed) {
    window_.areas[static_cast<int>(Area::kVectors)] = packed.memory.get();
    window_.block_rows = 2;
    window_.batch = window_.rows = 1;
  }

  void bind(const Program& pass) {
    window_.areas[static_cast<int>(Area::kScratch)] = new_row(pass.scratch.at(2, 1));
    window_.areas[static_cast<int>(Area::kNarrow)] = new_row(pass.narrow.at(2, 1));
    for (const int turn : {0, 1}) {
      turn_ = &step_.turns_.at(turn);
      window_.first_row[static_cast<int>(Rows::kBlock)] = turn;
      window_.first_row[static_cast<int>(Rows::kPrevious)] = 1 - turn;
      bind_turn(pass, outputs_.at(turn));
    }
  }

 private:
  // `outputs` has the buffer that last wrote each sequence array.
  void bind_turn(const Program& pass, std::map<int, const T*>& outputs) {
    for (const auto& [buffer, port, add] : pass.forward.inputs) {
      if (port.array == kInputArray) {
        turn_->inputs.push_back({at(buffer), buffer.width, port});
      } else {
        turn_->commands.push_back(
            {function_of(Opcode::kCopy), buffer.width, at(buffer), {outputs.at(port.array)}});
      }
    }
    for (const Phase& phase : pass.forward.hoisted) bind(phase);
    for (const Phase& phase : pass.forward.step) bind(phase);
    for (const auto& [buffer, port, add] : pass.forward.outputs) {
      outputs[port.array] = at(buffer);
      if (port.array == kOutputArray) turn_->output = {at(buffer), buffer.width, port};
    }
    for (Transfer state : pass.forward.states) {
      state.buffer.rows = Rows::kPrevious;
      turn_->states.push_back({at(state.buffer), state.buffer.width, state.port});
    }
  }

  [[nodiscard]] T* at(const Buffer& buffer, Index column = 0) const {
    return window_.at(buffer, column).data;
  }

  T* new_row(Index width, T value = 0) {
    const Index padded = round_up(width, kPanel<T>);
    T* const row = step_.rows_.emplace_back(allocate<T>(padded, 1, Use::kResult)).get();
    std::fill_n(row, padded, value);
    return row;
  }

  [[nodiscard]] auto function_of(Opcode opcode) const {
    return kernel_.commands.pointwise[static_cast<int>(opcode)];
  }

  // Adds a command for an operation that is too rare or too long to need a kernel of its own.
  void call(std::function<void()> function) {
    const auto run = [](const Command<T>& command) {
      (*static_cast<const std::function<void()>*>(command.details))();
    };
    turn_->commands.push_back(
        {.function = run, .details = &step_.calls_.emplace_back(std::move(function))});
  }

  void bind(const Phase& phase) {
    for (const auto& [operand, copy] : phase.narrowed) {
      call([narrow = packed_.gemm->narrow_left, from = window_.read(operand), width = operand.width,
            to = window_.at(copy)] { narrow(from, 1, width, 0, width, to); });
    }
    std::vector<Gates> groups;
    const auto end_products = [&] {
      for (const Gates& gates : groups) bind(gates);
      groups.clear();
    };
    const auto other = [&](const auto& op) {
      end_products();
      bind(op);
    };
    for (const Op& op : phase.ops) {
      std::visit(Match{[&](const ProductOp& product) { merge(product, groups); }, other}, op);
    }
    end_products();
  }

  // Deals the gates' strips evenly to as few commands as can hold them.
  void bind(const Gates& gates) {
    std::vector<std::pair<const ProductOp*, Index>> strips;
    for (const ProductOp* op : gates) {
      for (Index column = 0; column < op->columns.size(); column += kernel_.commands.lanes) {
        strips.emplace_back(op, column);
      }
    }
    const Index total = std::ssize(strips);
    const Index commands = ceil_div(total, kernel_.commands.max_strips);
    for (Index command = 0; command < commands; ++command) {
      const Range own{total * command / commands, total * (command + 1) / commands};
      StripProduct<T>& product = step_.products_.emplace_back();
      for (const Factor& factor : gates[0]->factors) {
        product.factors.push_back({at(factor.operand, packed_.gemm->words(factor.first)),
                                   packed_.gemm->words(factor.depth)});
      }
      for (Index strip = 0; strip < own.size(); ++strip) {
        const auto [op, column] = strips[own.begin + strip];
        set_strip(product, strip, *op, column);
      }
      turn_->commands.push_back(
          {.function = packed_.gemm->multiply_strips[own.size() - 1], .details = &product});
    }
  }

  void set_strip(StripProduct<T>& product, Index strip, const ProductOp& op, Index column) const {
    for (std::size_t index = 0; index < op.factors.size(); ++index) {
      product.factors[index].weights[strip] =
          packed_.panels(op.factors[index], column).data + column % kPanel<T>;
    }
    product.addends[strip] = op.addend ? at(*op.addend, op.columns.begin + column) : no_addend_;
    product.results[strip] = at(op.target, op.columns.begin + column);
  }

  void bind(const StageOp& op) {
    std::vector<T*> registers;
    registers.reserve(op.buffers.size() + op.constants.size() + op.temporaries);
    for (const Buffer& buffer : op.buffers) registers.push_back(at(buffer));
    for (const double number : op.constants) {
      T*& row = constants_[{std::bit_cast<std::uint64_t>(number), op.width}];
      if (row == nullptr) row = new_row(op.width, static_cast<T>(number));
      registers.push_back(row);
    }
    for (int index = 0; index < op.temporaries; ++index) {
      T*& row = temporaries_[{index, op.width}];
      if (row == nullptr) row = new_row(op.width);
      registers.push_back(row);
    }
    for (const auto& [opcode, result, operands] : op.instructions) {
      Command<T> command{function_of(opcode), op.width, registers[result]};
      for (int index = 0; index < info(opcode).operands; ++index) {
        command.operands[index] = registers[operands[index]];
      }
      turn_->commands.push_back(command);
    }
  }

  void bind(const GatherOp& op) {
    std::vector<std::pair<Matrix<const T>, Run>> runs;
    runs.reserve(op.runs.size());
    for (const auto& [source, run] : op.runs) runs.emplace_back(window_.read(source), run);
    call([move = kernel_.move_columns, runs, combine = op.combine, to = window_.at(op.target)] {
      for (const auto& [from, run] : runs) move(from, 1, run, combine, to);
    });
  }

  void bind(const NormOp& op) {
    call([normalise = kernel_.norm_forward, args = window_.norm_args(op)] { normalise(args); });
  }

  static void bind(const MaskOp& /*op*/) { throw std::logic_error("a mask cannot be bound"); }

  BoundStep& step_;
  const Packed<T>& packed_;
  const Kernels<T>& kernel_ = kernels<T>();
  RowWindow<T> window_;
  Turn* turn_ = nullptr;
  std::array<std::map<int, const T*>, 2> outputs_;
  const T* no_addend_ = new_row(1, -0.0);  // Adding 0.0 would change the sign of a zero.
  // Stages of one width share these rows.
  std::map<std::pair<std::uint64_t, Index>, T*> constants_;
  std::map<std::pair<int, Index>, T*> temporaries_;
};

template <class T>
BoundStep<T>::BoundStep(const Plan& plan, const Packed<T>& packed) : plan_(plan) {
  Binder binder(*this, packed);
  for (const Program& pass : plan.passes) binder.bind(pass);
}

template <class T>
T* BoundStep<T>::in_array(const Copy& state, std::span<T* const> states, Index rows,
                          Index row) const {
  const auto [array, column, slot] = state.port;
  return states[array] + (slot * rows + row) * plan_.states[array].width + column;
}

template <class T>
void BoundStep<T>::load_state(std::span<T* const> states, Index rows, Index row) {
  for (const Copy& state : turns_[turn_].states) {
    kernel_.copy_to_padded(in_array(state, states, rows, row), state.width, state.buffer);
  }
}

template <class T>
void BoundStep<T>::store_state(std::span<T* const> states, Index rows, Index row) const {
  for (const Copy& state : turns_[turn_].states) {
    kernel_.copy_from_padded(state.buffer, state.width, in_array(state, states, rows, row));
  }
}

template class BoundStep<float>;
template class BoundStep<double>;

}  // namespace rnnfast
