#include "edit/batch/trial.h"

#include "flow/flow.h"
#include "onnxcut/base/error.h"
#include "onnxcut/tensor/movement.h"
#include "verify/outputs/tensor_comparator.h"
#include "verify/run/sampler.h"

namespace onnxcut {
namespace {

/// Loose, since kernels round differently at another batch size; a mix-up of samples is far larger.
bool are_close(const Tensor& expected, const Tensor& actual) {
  if (expected.shape() != actual.shape()) return false;
  const verify::TensorComparator comparator(expected, actual, {}, bit_width(expected.dtype()) < 32 ? 2e-2 : 1e-3);
  return comparator.agree(0, 0, comparator.expected.size());
}

bool is_both(const Tensor& first, const Tensor& second, const Tensor& both) {
  if (first == second && are_close(first, both)) return true;
  for (int64_t axis = 0; axis < first.rank() && first.shape() == second.shape(); ++axis) {
    if (are_close(concatenated({first, second}, axis), both)) return true;
  }
  return false;
}

bool has_fixed_rows(const Value* output) { return is_plain(output->dtype()) && !has_size_from(output, Origin::Data); }

}  // namespace

std::string try_two_batches(const Model& original, const Model& freed, const Values& inputs) {
  Feeds both;
  NamedTensors first, second, together;
  try {
    const verify::Sampler sampler(original);
    const verify::SampleRun one = sampler.generated(0, 0);
    Feeds other = both = one.feeds;
    const Feeds fresh = sampler.generated(1, 0).feeds;
    for (const Value* input : inputs) {
      if (!fresh.contains(input->name)) return cat(quote(input->name), " has a default value");
      other[input->name] = fresh.at(input->name);
      both[input->name] = concatenated({one.feeds.at(input->name), other[input->name]}, 0);
    }
    first = one.outputs;
    second = sampler.run(other).outputs;
  } catch (const RequestError& error) {
    return error.what();
  }

  try {
    together = verify::Runner(freed, verify::Shapes::Withheld).run(both);
  } catch (const RequestError& error) {
    throw RequestError("the old batch size is built in where onnxcut cannot follow it: ", error.what());
  }
  std::string doubt;
  for (size_t i = 0; i < together.size(); ++i) {
    const std::string name = quote(original.graph().ports()[i].name);
    if (!has_fixed_rows(original.graph().outputs()[i])) {
      doubt = cat("the rows of ", name, " depend on the data");
    } else if (!is_both(first[i].tensor, second[i].tensor, together[i].tensor)) {
      throw RequestError(
          "two batches at once do not give in ", name, " what each gives alone: the model mixes samples, or ",
          R"(has the old size built in where onnxcut cannot follow it. If it is meant to mix them, give "check": false)");
    }
  }
  return doubt;
}

}  // namespace onnxcut
