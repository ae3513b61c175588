#include "verify/postprocessing/head_schedule.h"

#include <algorithm>
#include <utility>

namespace onnxcut::verify {

HeadSettings HeadSchedule::next() {
  const size_t run = run_++;
  if (run == 2) {
    goal_ = Goal::None;
    return {-30, false};
  }
  goal_ = run == 1 || (run > 2 && (saw_few_ ? run % 4 == 1 : run % 3 != 1)) ? Goal::Few : Goal::Many;
  const bool leaves_room = goal_ == Goal::Many ? many_runs_ % 3 == 2 : run == 1;
  const double box_offset = !has_second_stage_ ? 0 : saw_overflow_ ? 2.5 : leaves_room ? 1.5 : 0;
  if (goal_ == Goal::Few) return {few_, run % 8 != 1, box_offset};
  // Scattered candidates fill the list; clustered ones put the IoU threshold to the test.
  return {many_, many_runs_++ % (saw_full_ ? 3 : 2) != 0, box_offset};
}

void HeadSchedule::observe(const Findings& findings) {
  const bool too_many = findings.is_full || findings.overflowed, none = findings.rows == 0 && !too_many;
  saw_none_ = saw_none_ || none;
  saw_full_ = saw_full_ || findings.is_full;
  // In a two-stage model the proposals usually overflow, and lowering the final scores would not help.
  if (findings.overflowed && has_second_stage_ && !std::exchange(saw_overflow_, true)) return;
  saw_few_ = saw_few_ || (!none && !too_many && goal_ == Goal::Few);
  // Far above 10, float32 scores all round to 1 and tie.
  if (goal_ == Goal::Many && !too_many && (!saw_full_ || none)) many_ = std::min(many_ + 3, 11.0);
  if (goal_ == Goal::Many && findings.overflowed) many_ -= 2;
  if (goal_ == Goal::Few && (none || too_many)) {
    const int direction = none ? 1 : -1;
    if (direction == -direction_) step_ /= 2;
    direction_ = direction;
    few_ += direction * step_;
  }
}

}  // namespace onnxcut::verify
