#include "job/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <cstdio>

#include "ir/print.h"

namespace onnxcut {

void log_line(const std::string& line) {
  static spdlog::logger logger = [] {
    spdlog::logger to_stderr("onnxcut", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    to_stderr.set_pattern("%T.%e %v");
    return to_stderr;
  }();
  logger.info(line);
}

void print_step(const PlannedStep& planned, const Model& model) {
  const std::string title = planned.place.empty() ? planned.step->name : planned.place;
  std::fputs(cat("# After ", printable(title), '\n', to_text(model.graph())).c_str(), stderr);
}

}  // namespace onnxcut
