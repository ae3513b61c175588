#include "verify/run/sampler.h"

#include "onnxcut/base/error.h"
#include "verify/inputs/inputs.h"

namespace onnxcut {
namespace {

verify::InputSlots slots_of(const Model& model) { return verify::slots_of(model, verify::Interface(model, model)); }

}  // namespace

Trial Sampler::generated(uint64_t seed, size_t round) const {
  const verify::InputSlots slots = slots_of(model_);
  for (size_t attempt = 0;; ++attempt) {
    try {
      Feeds feeds = verify::generate(slots, seed, round, attempt).feeds;
      std::vector<Tensor> results = session_.run(feeds);
      return {std::move(feeds), std::move(results)};
    } catch (const RequestError&) {
      if (attempt + 1 == verify::generation_attempts) throw;
    }
  }
}

std::vector<Trial> Sampler::given(const std::vector<std::string>& data) const {
  std::vector<Trial> trials;
  for (const verify::Sample& sample : verify::given_samples(slots_of(model_), {.data = data})) {
    trials.push_back({sample.feeds, session_.run(sample.feeds)});
  }
  return trials;
}

}  // namespace onnxcut
