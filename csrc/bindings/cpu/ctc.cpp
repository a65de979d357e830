// Binds CTC's loss and its beam search.
#include "cpu/ctc/loss.h"

#include <utility>

#include "bindings/cpu/core.h"
#include "cpu/ctc/beam_search.h"

namespace rnnfast {
namespace {

// Label sequences, given as concatenated ids and a size for each. The ids are copied, so that
// another thread cannot change one after it has been checked.
class Sequences {
 public:
  Sequences(const py::tuple& given, const char* name, Index classes, Index blank) : name_(name) {
    if (given.size() != 2) throw py::value_error(name_ + " must be a pair of ids and sizes");
    const Array<Index> ids = as_array<Index>(given[0], name);
    const Array<Index> sizes = as_array<Index>(given[1], name);
    ids_.assign(ids.data(), ids.data() + ids.size());
    std::span<const Index> rest = ids_;
    for (const Index size : std::span(sizes.data(), sizes.size())) {
      if (size < 0 || size > std::ssize(rest)) throw py::value_error(name_ + " has a wrong size");
      for (const Index id : rest.first(size)) {
        if (id < 0 || id >= classes)
          refuse_out_of_range(item(all_.size()) + " holds", id, 0, classes - 1);
        if (id == blank) {
          throw py::value_error(item(all_.size()) + " holds the blank, " + std::to_string(blank));
        }
      }
      all_.push_back(rest.first(size));
      rest = rest.subspan(size);
    }
  }
  Sequences(const Sequences&) = delete;
  Sequences& operator=(const Sequences&) = delete;

  [[nodiscard]] const std::vector<std::span<const Index>>& all() const { return all_; }
  [[nodiscard]] std::string item(std::size_t index) const {
    return name_ + "[" + std::to_string(index) + "]";
  }

 private:
  std::string name_;
  std::vector<Index> ids_;
  std::vector<std::span<const Index>> all_;
};

py::tuple ctc_loss(const py::array& given, const py::tuple& given_targets,
                   const py::array& given_lengths, Index blank,
                   const std::optional<py::array>& gradient_scales) {
  return with_type_of(given, [&]<class T>(T) -> py::tuple {
    const Array<T> logits = as_array<T>(given, "logits");
    const Shape shape = shape_of(logits);
    if (shape.size() != 3) throw py::value_error("logits must have three axes");
    require_in_range("blank is", blank, 0, shape[2] - 1);
    const Sequences targets(given_targets, "targets", shape[2], blank);
    if (std::ssize(targets.all()) != shape[1]) throw py::value_error("each row needs one target");
    const Array<Index> lengths = as_array<Index>(given_lengths, "lengths", {shape[1]});
    const double* const scales =
        gradient_scales ? as_array<double>(*gradient_scales, "scales", {shape[1]}).data() : nullptr;
    std::vector<CtcRow> rows;
    for (Index row = 0; row < shape[1]; ++row) {
      rows.push_back(
          {targets.all()[row], lengths.data()[row], scales == nullptr ? 0 : scales[row]});
      require_in_range("lengths holds", rows.back().frames, 0, shape[0]);
    }
    std::optional<Array<T>> gradient;
    if (gradient_scales) gradient = new_array<T>(shape);
    T* const written = gradient ? gradient->mutable_data() : nullptr;
    const CtcBatch<T> batch{logits.data(), written, shape[0], shape[2], blank, rows};
    const std::vector<double> losses = without_gil([&] { return ctc_losses(batch); });
    return py::make_tuple(Array<double>(shape[1], losses.data()), gradient);
  });
}

// A beam search that refuses a second call, from another thread or a signal handler, while one is
// running.
class GuardedSearch {
 public:
  explicit GuardedSearch(BeamSearch search) : search_(std::move(search)) {}

  void advance(const py::array& given) {
    with_type_of(given, [&]<class T>(T) {
      if (given.ndim() != 2) throw py::value_error("logits must have two axes");
      const Index frames = given.shape(0);
      const T* const logits = as_array<T>(given, "logits", {frames, search_.classes()}).data();
      const BusyGuard guard(busy_, "decoder");
      without_gil([&] { search_.advance(logits, frames); });
    });
  }

  [[nodiscard]] Array<Index> result() const {
    BusyGuard::require_idle(busy_, "decoder");
    const std::vector<Index> ids = search_.result();
    return Array<Index>(std::ssize(ids), ids.data());
  }

  void reset() {
    BusyGuard::require_idle(busy_, "decoder");
    search_.reset();
  }

 private:
  BeamSearch search_;
  bool busy_ = false;
};

Lexicon make_lexicon(const Sequences& words, Index separator, Index blank) {
  if (words.all().empty()) throw py::value_error("words is empty: pass None to allow any output");
  for (std::size_t index = 0; index < words.all().size(); ++index) {
    const auto word = words.all()[index];
    if (word.empty()) throw py::value_error(words.item(index) + " is empty");
    if (std::ranges::find(word, separator) != word.end()) {
      throw py::value_error(words.item(index) + " holds the separator, " +
                            std::to_string(separator));
    }
  }
  // The blank spells nothing, so as the separator it joins the words.
  const bool is_joined = separator == blank;
  const Index label = is_joined ? kNoId : separator;
  return without_gil([&] { return Lexicon(words.all(), label, is_joined); });
}

std::unique_ptr<GuardedSearch> make_beam_search(Index classes, Index blank, Index beam_size,
                                                const std::optional<py::tuple>& words,
                                                std::optional<Index> separator) {
  require_in_range("the number of classes is", classes, 1, kMaxBeamClasses);
  require_in_range("blank is", blank, 0, classes - 1);
  require_in_range("beam_size is", beam_size, 1, kMaxBeamSize);
  if (separator) require_in_range("separator is", *separator, 0, classes - 1);
  std::optional<Lexicon> lexicon;
  if (words) {
    const Sequences listed(*words, "words", classes, blank);
    lexicon = make_lexicon(listed, separator.value_or(kNoId), blank);
  }
  return std::make_unique<GuardedSearch>(BeamSearch(classes, blank, beam_size, std::move(lexicon)));
}

}  // namespace

void bind_ctc(py::module_& module) {
  module.attr("MAX_BEAM_SIZE") = kMaxBeamSize;
  module.def("ctc_loss", ctc_loss);
  sealed_class<GuardedSearch>(module, "BeamSearch")
      .def("advance", &GuardedSearch::advance, py::pos_only())
      .def("result", &GuardedSearch::result, py::pos_only())
      .def("reset", &GuardedSearch::reset, py::pos_only());
  module.def("make_beam_search", make_beam_search);
}

}  // namespace rnnfast
