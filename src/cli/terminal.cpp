#include "cli/terminal.h"

#include <cstdlib>
#include <set>

#include "base/system.h"
#include "job/log.h"

namespace onnxcut::cli {
namespace {

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing changes the environment
  return value ? value : "";
}

bool is_terminal(std::FILE* stream) { return os::is_terminal(stream) && environment("TERM") != "dumb"; }

}  // namespace

Style style_for(std::FILE* stream) { return {is_terminal(stream) && environment("NO_COLOR").empty()}; }

ProgressBar::ProgressBar(bool wanted) {
  if (!wanted || !is_terminal(stderr)) return;
  scope_.emplace([this](std::string_view stage, size_t done, size_t total) { draw(stage, done, total); });
}

ProgressBar::~ProgressBar() {
  if (drawn_ > 0) std::fputs(cat('\r', std::string(drawn_, ' '), '\r').c_str(), stderr);
}

void ProgressBar::draw(std::string_view stage, size_t done, size_t total) {
  if (std::chrono::steady_clock::now() - start_ < std::chrono::milliseconds(300)) return;
  constexpr size_t width = 25;
  const size_t percent = total == 0 ? 0 : std::min(done, total) * 100 / total;
  const size_t filled = percent * width / 100;
  std::string line =
      cat('[', std::string(filled, '#'), std::string(width - filled, '.'), "] ", percent, "% ", printable(stage));
  drawn_ = std::max(drawn_, line.size());
  line.resize(drawn_, ' ');
  std::fputs(cat('\r', line).c_str(), stderr);
}

StageLog::StageLog(bool wanted) {
  if (!wanted) return;
  scope_.emplace([seen = std::set<std::string>()](std::string_view stage, size_t /*done*/, size_t /*total*/) mutable {
    if (seen.emplace(stage).second) log_line(printable(stage));
  });
}

}  // namespace onnxcut::cli
