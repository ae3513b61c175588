#pragma once

#include "verify/outputs/compare_outputs.h"
#include "verify/postprocessing/synthetic_heads.h"

namespace onnxcut::verify {

/// Picks the next run's settings from the earlier runs' counts, aiming at no detections, a few, and a full list.
class HeadSchedule {
 public:
  explicit HeadSchedule(bool has_second_stage)
      : has_second_stage_(has_second_stage), few_(has_second_stage ? -6 : -1), many_(has_second_stage ? 2 : 5) {}

  HeadSettings next();
  void observe(const Findings& findings);
  bool has_seen_all() const { return saw_none_ && saw_few_ && saw_full_; }

 private:
  enum class Goal : uint8_t { None, Few, Many };

  bool has_second_stage_;
  Goal goal_ = Goal::Many;
  size_t run_ = 0, many_runs_ = 0;
  double few_, many_;  ///< The `HeadSettings::level` for each of these goals.
  double step_ = 3;    ///< By how much the search for `few_` moves. It halves when `direction_` changes.
  int direction_ = 0;
  bool saw_none_ = false, saw_few_ = false, saw_full_ = false, saw_overflow_ = false;
};

}  // namespace onnxcut::verify
