#pragma once

#include <map>

#include "verify/inputs/random.h"
#include "verify/postprocessing/find_heads.h"

/// Generates the values of heads.
namespace onnxcut::verify {

/// A head, and what is known of the numbers that it usually holds.
struct HeadProfile {
  HeadProfile(const Head& head, std::string input, const Tensor& recorded, std::optional<size_t> channel_axis);

  std::string input;  ///< The name under which it is fed.
  bool has_scores, has_boxes, feeds_softmax, is_per_row;
  DType dtype;
  Ints shape;
  std::optional<size_t> channel_axis;
  std::vector<double> means;  ///< For each channel.
  double deviation = 0;
};

/// What the heads are like in one run.
struct HeadSettings {
  double level = 0;        ///< About the highest logit: the higher, the more candidates pass a threshold.
  bool clustered = false;  ///< The best candidates are neighbours of few classes, so that their boxes overlap.
  double box_offset = 0;   ///< Added to the heads of boxes. Larger proposals suppress each other, and leave room.
};

/// The input that scales a head with a row for each candidate, before the head's own input is added to each row.
inline std::string gain_name(const std::string& input) { return input + "::gain"; }

/// Values for the heads of the first stage, and gains and offsets for those that have a row for each candidate.
std::map<std::string, Tensor> synthesize(const std::vector<HeadProfile>& heads, const HeadSettings& settings,
                                         Random& random);

}  // namespace onnxcut::verify
