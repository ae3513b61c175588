#pragma once

#include <chrono>
#include <cstdio>

#include "onnxcut/base/progress.h"
#include "onnxcut/base/style.h"

namespace onnxcut::cli {

/// Colour only on a terminal, and not under NO_COLOR.
Style style_for(std::FILE* stream);

/// Shows long work on standard error, if that is a terminal, and clears its line when it goes.
class ProgressBar {
 public:
  explicit ProgressBar(bool wanted);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

 private:
  void draw(std::string_view stage, size_t done, size_t total);

  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  size_t drawn_ = 0;
  std::optional<ProgressScope> scope_;
};

/// Logs each stage of the work on standard error as it first begins, which suits a build's log better than a bar does.
class StageLog {
 public:
  explicit StageLog(bool wanted);

 private:
  std::optional<ProgressScope> scope_;
};

}  // namespace onnxcut::cli
