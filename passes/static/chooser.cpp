#include "static/chooser.h"

#include <algorithm>

namespace onnxcut {

Padded Chooser::choose(Padded yes, Padded no) {
  if (yes.rank() != no.rank()) throw Unsupported("the rank of its result depends on the data");
  for (int64_t axis = 0; axis < yes.rank(); ++axis) {
    if (yes.axes[axis] == no.axes[axis]) continue;
    const Axis either = either_axis(yes.axes[axis], no.axes[axis]);
    yes = build_.resized({build_.materialize(yes), yes.axes}, axis, either);
    no = build_.resized({build_.materialize(no), no.axes}, axis, either);
  }
  return {build_.where(condition_, build_.materialize(yes), build_.materialize(no)), yes.axes};
}

Axis Chooser::either_axis(const Axis& yes, const Axis& no) {
  const auto made = std::ranges::find(made_, Axes{yes, no}, &std::pair<Axes, Axis>::first);
  if (made != made_.end()) return made->second;
  const auto mask = [&](const Axis& axis) {
    return build_.resized(PaddedBuilder::whole(build_.rows.mask(axis)), 0, {std::max(yes.size, no.size)}).value;
  };
  const Axis either =
      build_.rows.fresh(build_.where(condition_, mask(yes), mask(no)), yes.is_packed() && no.is_packed(), nullptr);
  return made_.emplace_back(Axes{yes, no}, either).second;
}

}  // namespace onnxcut
