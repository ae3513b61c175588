#include "verify/inputs/prefill.h"

#include <algorithm>
#include <utility>

#include "onnxcut/base/error.h"
#include "verify/inputs/sizes.h"

namespace onnxcut::verify {
namespace {

/// A first step whose tokens are as many as the sample's past. Nothing where that is empty, or a size is fixed.
std::optional<Feeds> prompt_for(const InputSpecs& specs, const Sample& sample) {
  Sizes sizes = sizes_in(specs, sample.feeds);
  std::map<Tokens, Dim> dims;
  for (const InputSpec& spec : specs) {
    for (const auto& [axis, tokens] : spec.token_axes) dims.emplace(tokens, spec.shape->at(axis));
  }
  const auto is_free = [&](Tokens tokens) { return dims.contains(tokens) && sizes.contains(dims.at(tokens)); };
  if (!is_free(Tokens::Past) || !is_free(Tokens::New) || sizes[dims[Tokens::Past]] == 0) return std::nullopt;
  sizes[dims[Tokens::New]] = std::exchange(sizes[dims[Tokens::Past]], 0);
  Feeds feeds = generate(specs, sample.draw.seed, sample.draw.round, 0, sizes).feeds;
  // As `use_cache_branch` must be.
  for (auto& [name, tensor] : feeds) {
    if (tensor.dtype() == DType::Bool && tensor.size() == 1)
      tensor = Tensor::from_ints(DType::Bool, tensor.shape(), {0});
  }
  return feeds;
}

}  // namespace

Sample with_prefilled_cache(const InputSpecs& specs, Sample sample,
                            const std::function<NamedTensors(const Feeds&)>& run) {
  NamedTensors outputs;
  try {
    if (const std::optional<Feeds> prompt = prompt_for(specs, sample)) outputs = run(*prompt);
  } catch (const RequestError&) {
    return sample;
  }
  // Exporters list the cache's outputs in the order of its inputs.
  for (const InputSpec& spec : specs) {
    const auto is_past = [](const auto& axis) { return axis.second == Tokens::Past; };
    if (std::ranges::none_of(spec.token_axes, is_past)) continue;
    Tensor& fed = sample.feeds.at(spec.value->name);
    const auto present = std::ranges::find_if(outputs, [&fed](const NamedTensor& output) {
      return output.tensor.dtype() == fed.dtype() && output.tensor.shape() == fed.shape();
    });
    if (present == outputs.end()) continue;
    fed = present->tensor;
    outputs.erase(present);
  }
  return sample;
}

}  // namespace onnxcut::verify
