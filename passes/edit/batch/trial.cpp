#include "edit/batch/trial.h"

#include <algorithm>

#include "analysis/walks.h"
#include "onnxcut/base/error.h"
#include "tensor/movement.h"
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
  for (int64_t axis = 0; axis < first.rank() && first.shape() == second.shape(); ++axis) {
    if (are_close(concatenated({first, second}, axis), both)) return true;
  }
  return false;
}

bool has_fixed_rows(const Value* output) { return is_plain(output->dtype()) && !has_size_from(output, Origin::Data); }

[[noreturn]] void refuse_untried(const std::string& reason) {
  throw RequestError("cannot make sure that the new batch size keeps the samples apart: ", reason,
                     R"(. If you know that it does, give "check": false)");
}

}  // namespace

void try_two_batches(const Model& original, const Model& any_batch, const Values& inputs) {
  Feeds both;
  NamedTensors first, second, together;
  try {
    const verify::Sampler sampler(original);
    const verify::SampleRun one = sampler.generated(0, 0);
    Feeds other = both = one.feeds;
    const Feeds fresh = sampler.generated(1, 0).feeds;
    for (const Value* input : inputs) {
      if (!fresh.contains(input->name)) throw RequestError(quote(input->name), " has a default value");
      other[input->name] = fresh.at(input->name);
      both[input->name] = concatenated({one.feeds.at(input->name), other[input->name]}, 0);
    }
    first = one.outputs;
    second = sampler.run(other).outputs;
  } catch (const RequestError& error) {
    refuse_untried(error.what());
  }

  try {
    together = verify::Runner(any_batch, verify::Shapes::Withheld).run(both);
  } catch (const RequestError& error) {
    throw RequestError("the model still depends on the old batch size, in a way that onnxcut cannot change: ",
                       error.what());
  }
  const ValueSet batched = downstream_of(any_batch.graph(), inputs, reads_only_shape);
  std::string data_dependent;
  bool tells_apart = false;
  for (size_t i = 0; i < together.size(); ++i) {
    const Tensor &one = first[i].tensor, &two = second[i].tensor, &all = together[i].tensor;
    const std::string name = quote(first[i].name);
    bool is_right = false;
    if (!batched.contains(any_batch.graph().outputs()[i])) {
      is_right = are_close(one, all) || is_both(one, two, all);
    } else if (!has_fixed_rows(original.graph().outputs()[i])) {
      // How such rows of two images are to be joined is open, but neither's may be lost.
      data_dependent = name;
      const bool drops_one = (two.size() > 0 && are_close(one, all)) || (one.size() > 0 && are_close(two, all));
      is_right = !drops_one || !is_plain(all.dtype());
    } else {
      tells_apart = tells_apart || one != two;
      is_right = is_both(one, two, all);
    }
    if (!is_right) {
      throw RequestError(
          "two batches at once do not give in ", name, " what each gives alone: the model mixes samples, or ",
          R"(has the old size built in where onnxcut cannot follow it. If it is meant to mix them, give "check": false)");
    }
  }
  if (!data_dependent.empty()) refuse_untried(cat("the rows of ", data_dependent, " depend on the data"));
  const auto is_batched = [&batched](const Value* output) { return batched.contains(output); };
  if (!tells_apart && std::ranges::any_of(any_batch.graph().outputs(), is_batched))
    refuse_untried("two generated inputs gave the same results");
}

}  // namespace onnxcut
