#include "verify/run/sampler.h"

#include "onnxcut/base/error.h"
#include "verify/inputs/prefill.h"

namespace onnxcut::verify {

SampleRun Sampler::generated(uint64_t seed, size_t round) const {
  for (size_t attempt = 0;; ++attempt) {
    try {
      return run(with_prefilled_cache(specs_, generate(specs_, seed, round, attempt), [this](const Feeds& feeds) {
                   return runner_.run(feeds);
                 }).feeds);
    } catch (const RequestError&) {
      if (attempt + 1 == generation_attempts) throw;
    }
  }
}

std::vector<SampleRun> Sampler::given(const CompareOptions& options) const {
  std::vector<SampleRun> runs;
  for (const Sample& sample : given_samples(specs_, options)) runs.push_back(run(sample.feeds));
  return runs;
}

}  // namespace onnxcut::verify
