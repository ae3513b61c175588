#pragma once

#include "onnxcut/base/style.h"
#include "onnxcut/data/files.h"
#include "onnxcut/datum/datum.h"
#include "onnxcut/ir/model.h"

/// Whether two models, or a model and saved outputs, give the same results. The first model is the reference.
namespace onnxcut {

/// An element passes where |actual - expected| <= atol + rtol * |expected|. The defaults follow the data's scale.
struct Tolerances {
  std::optional<double> rtol, atol;
};

struct CompareOptions {
  std::vector<std::string> data;      ///< Files and folders of inputs, spelled as for --data.
  std::vector<NamedTensors> samples;  ///< Inputs in memory. Without either, inputs are generated.
  Tolerances tolerances;
  uint64_t seed = 0;
  /// The second model is our own rewrite of the first: it must keep the order of detections and pad with zeros.
  bool rewritten = false;
  /// The second model was given a smaller capacity, so longer lists are compared only up to that.
  bool has_smaller_capacity = false;
  /// Whether to search for the first node that differs.
  bool locate = true;
  /// The default tolerances allow at least this relative error, whatever type the reference computes in.
  double least_rounding = 0;
};

enum class Verdict : uint8_t {
  NotChecked,
  Identical,
  Rounding,
  Borderline,  ///< Rounding flipped a decision, or float16 rounding explains the difference.
  Different,
};
std::string to_string(Verdict verdict);

struct InterfaceChange {
  enum class Kind : uint8_t { Added, Removed, Renamed, Type, Shape, Transposed, Resized, Padded };
  Kind kind = Kind::Shape;
  bool is_input = false;
  std::string name;
  std::string before, after;  ///< Names or types.
  bool breaks = false;        ///< A program that calls the first model cannot call the second in the same way.
};
std::string to_string(const InterfaceChange& change);

/// Errors, summed over all elements that were compared.
struct Errors {
  size_t elements = 0;
  size_t differing = 0;   ///< Beyond the tolerance.
  size_t non_finite = 0;  ///< Of these, where one side is NaN or infinite.
  size_t both_nan = 0;
  double max_absolute = 0;
  double max_relative = 0;  ///< Among the elements whose expected value is not zero.
  double largest = 0;       ///< The largest finite magnitude that was expected.
  double expected_squares = 0, actual_squares = 0, products = 0;

  void add(const Errors& other);
  double cosine() const;
};

struct OutputComparison {
  std::string name;
  Verdict verdict = Verdict::NotChecked;
  std::string explanation;
  Errors errors;
};

/// What was seen of the outputs that have a row for each detection.
struct DetectionCoverage {
  bool are_detections = false;  ///< They come from an NMS, or have a count; else they are just filtered rows.
  bool are_selected = true;     ///< False where only a branch or a loop makes the outputs' sizes vary.
  size_t compared = 0;
  size_t missing = 0, extra = 0;       ///< Unmatched rows, in the run that differs.
  size_t none = 0, few = 0, full = 0;  ///< Runs with no rows, with some, and with as many as the limit allows.
  size_t overflowed = 0;               ///< Runs that were left out, since a model reported an overflow.
  bool padding_differs = false;        ///< One model pads with a marker such as -1, which the other does not have.
};

/// The first tensor that both models have, and whose values differ.
struct Divergence {
  std::string tensor, node, op_type;  ///< The node is the second model's.
  bool inputs_agree = false;          ///< False where the first model has no counterpart of one of the node's inputs.
  std::string explanation;
};
std::string to_string(const Divergence& divergence);

struct Comparison {
  Verdict verdict = Verdict::NotChecked;
  std::string reason;       ///< Why it is NotChecked or Different.
  bool needs_data = false;  ///< It is NotChecked since generated inputs did not serve; real ones may.
  std::vector<InterfaceChange> interface;
  std::vector<std::string> samples;  ///< What each run of the whole models was fed.
  size_t driven_runs = 0;            ///< Runs of the post-processing alone, on synthetic head tensors.
  std::vector<OutputComparison> outputs;
  std::optional<DetectionCoverage> detections;
  std::optional<Divergence> divergence;
  std::vector<std::string> notes;
  /// Branches and kinds of input that no run covered, so that the verdict says nothing about them.
  std::vector<std::string> not_reached;

  bool agrees() const { return verdict != Verdict::NotChecked && verdict != Verdict::Different; }
};

/// All of these throw InputError for bad data. A model that cannot be run gives Verdict::NotChecked.
Comparison compare(const Model& reference, const Model& other, const CompareOptions& options = {});
/// With outputs in files and folders, spelled as for --expect.
Comparison compare_with_saved(const Model& model, const std::vector<std::string>& expected,
                              const CompareOptions& options = {});
/// With outputs in memory, one set for each sample.
Comparison compare_with_outputs(const Model& model, const std::vector<NamedTensors>& expected,
                                const CompareOptions& options = {});

/// One line: the verdict, the evidence for it, and what was not reached.
std::string conclusion_of(const Comparison& comparison);
/// The end of that line: "; not reached: ...", or nothing.
std::string gaps_of(const Comparison& comparison);
/// `advice` follows the conclusion.
std::string to_text(const Comparison& comparison, Style style = {}, std::string_view advice = {});
Datum to_datum(const Comparison& comparison);

}  // namespace onnxcut
