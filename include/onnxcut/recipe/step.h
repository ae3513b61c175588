#pragma once

#include "onnxcut/datum/datum.h"
#include "onnxcut/rewrite/rewriter.h"

namespace onnxcut {

class Editor;

/// What a parameter takes. A single item is accepted in place of a list.
enum class Kind : uint8_t {
  Flag,
  Integer,
  Number,
  Text,
  Path,   ///< Relative to the recipe.
  Code,   ///< Text, or a list of its lines.
  Dtype,  ///< An element type's name.
  Integers,
  Numbers,
  Texts,
  Rules,    ///< Names of the simplifier's rules.
  Tensor,   ///< A selector that must match one tensor.
  Tensors,  ///< Selectors.
  Node,     ///< A selector that must match one node.
  Nodes,    ///< Selectors.
  Any,
};

struct Parameter {
  std::string name;
  Kind kind = Kind::Text;
  std::string description;  ///< A sentence, for the reference page and the schema.
  Datum fallback;           ///< The default, if any.
  bool required = false;
  std::vector<std::string> choices;  ///< The texts that it may be; none means any.
  std::optional<double> minimum, maximum;
  bool by_name = false;           ///< It takes an object, whose entries are each of this kind.
  bool keys_are_tensors = false;  ///< The keys of that object name tensors, which an earlier simplify must keep.
  bool limits_capacity = false;   ///< With this argument, the step has `Step::limits_capacity`.
  /// The argument of an assertion says which operators may occur, so simplifying afterwards must not break it.
  bool constrains_operators = false;
};

/// A step's arguments, already checked against its parameters, with defaults filled in. A null counts as absent.
/// Reading one that is absent throws InputError.
class Arguments {
 public:
  Arguments() = default;
  explicit Arguments(Datum::Map entries) : entries_(std::move(entries)) {}

  bool has(std::string_view name) const;
  /// Overrides an argument, if the step has one of this name.
  void replace(std::string_view name, const Datum& value);
  const Datum& datum(std::string_view name) const;
  /// False where it is absent.
  bool flag(std::string_view name) const;
  int64_t integer(std::string_view name) const;
  std::optional<int64_t> optional_integer(std::string_view name) const;
  double number(std::string_view name) const;
  /// Also a Path, which is ready to open, or Code, whose lines are joined.
  const std::string& text(std::string_view name) const;
  DType dtype(std::string_view name) const;
  // These are empty where the argument is absent.
  Ints integers(std::string_view name) const;
  std::vector<double> numbers(std::string_view name) const;
  std::vector<std::string> texts(std::string_view name) const;
  Datum::Map entries(std::string_view name) const;

 private:
  Datum::Map entries_;
};

/// How a step bears on verification.
enum class Effect : uint8_t {
  KeepsResults,            ///< The same inputs give the same outputs, but for rounding.
  ReplacesPostProcessing,  ///< The same detections, perhaps padded and counted. It turns verification on.
  ChangesResults,          ///< On purpose; or it changes which inputs and outputs there are.
};

std::string_view to_string(Effect effect);

/// What a step that changes results does change, which decides how it is verified.
enum class Change : uint8_t {
  Anything,    ///< A tensor that differs afterwards is reported as not checked.
  Interface,   ///< Only which tensors are inputs and outputs. A tensor that differs is a fault.
  InputSizes,  ///< Where it only fixes free sizes, it is verified together with the steps that follow.
  Precision,   ///< Results must agree to the accuracy of float16.
};

/// How a step bears on the simplifying with which a job ends.
enum class Phase : uint8_t {
  Edit,      ///< The job simplifies after it.
  Simplify,  ///< Where it comes last but for assertions, the job does not simplify again.
  Assert,    ///< It only looks at the model.
  Legalize,  ///< Simplifying would undo it, so the job simplifies before the first such step instead.
};

/// Real inputs of the model, as the user gave them for the whole run.
struct GivenInputs {
  std::vector<std::string> paths;                      ///< Spelled as for --data.
  std::vector<std::map<std::string, Tensor>> samples;  ///< In memory, by input name.
};

/// What a running step works on and reports to. Its selectors throw, naming the key, where they match too few or many.
class StepContext {
 public:
  StepContext() = default;
  StepContext(const StepContext&) = delete;
  StepContext& operator=(const StepContext&) = delete;
  virtual ~StepContext() = default;

  virtual Model& model() const = 0;
  /// The folder of the recipe that holds this step.
  virtual const std::string& folder() const = 0;

  /// Earlier steps may have changed what the model takes, so they need not suit it.
  virtual const GivenInputs& given_inputs() const = 0;

  /// What the argument `key` selects in the main graph.
  virtual Value* tensor(std::string_view key) const = 0;
  /// None where the argument is absent.
  virtual Values tensors(std::string_view key) const = 0;
  /// Nodes are looked for in subgraphs too.
  virtual Node& node(std::string_view key) const = 0;
  virtual std::vector<Node*> nodes(std::string_view key) const = 0;

  /// For onnxcut's own steps, unless they have `Step::infers`.
  virtual Editor& editor() const = 0;

  /// The simplifier's rules, with any that the user has registered.
  virtual const Rules& rules() const = 0;
  /// The user's --exact and --skip, and what is left of the limit on rewrites.
  virtual RewriteOptions rewrite_options() const = 0;
  /// Runs the rules and adds their report to the run's. Tensors and nodes that later steps name survive.
  virtual RewriteReport rewrite(const Rules& rules, const RewriteOptions& options) = 0;
  RewriteReport rewrite(const Rules& rules) { return rewrite(rules, rewrite_options()); }

  /// Whether tail operators may stay in the model after this step; see `Step::takes_tail_operators`.
  virtual bool next_step_takes_tail_operators() const = 0;

  /// A sentence for the summary. Users' names in it must have gone through `quote`.
  virtual void note(std::string text) = 0;
  /// Where this run of the step has another effect than its table entry says, as when it found nothing to do.
  virtual void set_effect(Effect effect) = 0;
};

struct Step {
  std::string name;
  std::string summary;  ///< One line.
  std::string details;  ///< Markdown, for the reference page.
  std::vector<Parameter> parameters;
  std::string example;  ///< The step as JSON; a test checks it against the parameters.
  Effect effect = Effect::ChangesResults;
  /// The model is inferred before it runs, and again after. It throws InputError for bad arguments, and RequestError
  /// where this model does not allow it; the runner adds the file and the step to the message.
  std::function<void(const Arguments& arguments, StepContext& context)> run;
  /// The step infers the model itself, as `rewrite` does, so that the runner need not.
  bool infers = false;
  /// The step may be given the internal operators of passes/tail. Every other step sees standard ONNX.
  bool takes_tail_operators = false;
  /// Checks that need no model, made before any step runs. Optional.
  std::function<void(const Arguments& arguments)> check;
  Change change = Change::Anything;  ///< For `Effect::ChangesResults`.
  Phase phase = Phase::Edit;
  /// The step may set a capacity below the proven bound, and then adds an overflow output, which verification reads.
  bool limits_capacity = false;
  /// A rule that the simplifier has in all later steps. It is the user's claim, so its firing turns verification on.
  std::function<Rule(const Arguments& arguments)> added_rule;
};

using Steps = std::vector<Step>;

}  // namespace onnxcut
