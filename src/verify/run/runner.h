#pragma once

#include "onnxcut/data/files.h"
#include "onnxcut/eval/session.h"
#include "verify/run/alterations.h"

/// Running models, and looking inside them.
namespace onnxcut::verify {

/// A clone with its facts derived.
Model inferred(const Model& model);

/// A rough count of the operations in one run of an inferred model, where no size exceeds its bound.
double cost_of(const Model& model);

/// A clone of the model, and the clones of these values of its main graph.
std::pair<Model, Values> clone_with(const Model& model, const Values& values);

/// What ONNX Runtime is told of the shapes inside a model. A result is run as it will be saved; but a reference must
/// not lean on our own inference.
enum class Shapes : uint8_t { AsSaved, Withheld };

/// A session that takes and gives tensors by name. Throws RequestError like Session.
class Runner {
 public:
  Runner(const Model& model, Shapes shapes) : Runner(model.clone(), shapes) {}
  Runner(Model&& model, Shapes shapes);
  /// Feeds that the model has no input for are ignored.
  NamedTensors run(const Feeds& feeds) const;
  const Alterations& alterations() const { return alterations_; }

 private:
  std::vector<std::string> inputs_, outputs_;
  Alterations alterations_;
  Session session_;
};

/// Makes these values further outputs of their graph, in order.
void add_recorded_outputs(const Values& values);

/// What these values of the main graph hold for these inputs. Only the nodes that they need are run.
std::vector<Tensor> record(const Model& model, const Values& values, const Feeds& feeds);

/// Runs two models that are about as large as this one, at once where one leaves cores idle. The two must share no
/// Model. Where `first` throws, `second` may not run.
void run_both(const Model& model, const std::function<void()>& first, const std::function<void()>& second);

}  // namespace onnxcut::verify
