#pragma once

#include <optional>
#include <string>

#include "onnxcut/job/job.h"

namespace onnxcut {

/// What the user asked for.
struct JobRequest {
  std::string path;  ///< Empty for a model in memory.
  const Job& job;
  std::string_view subcommand;  ///< As for `command_line`.
};

/// How the users of a front end write a request: as flags, or as keyword arguments. Errors give their advice in it.
class Syntax {
 public:
  Syntax() = default;
  Syntax(const Syntax&) = delete;
  Syntax& operator=(const Syntax&) = delete;
  virtual ~Syntax() = default;

  /// The option that the command line calls `flag`, which may have a value: "--chip-type", or "--emit c".
  virtual std::string option(std::string_view flag) const = 0;
  /// The options in which the job differs from a default one.
  virtual std::string options(const Job& job) const = 0;
  /// How to repeat the request with the job `changed`.
  virtual std::string retry(const JobRequest& request, const Job& changed) const = 0;

  virtual std::string output(const std::string& path) const = 0;
  virtual std::string split(const std::string& path, const Job& job) const = 0;
  virtual std::string inspect(const std::string& path, const std::optional<std::string>& find) const = 0;
  virtual std::string list_rules() const = 0;
};

/// The command line's, unless `set_syntax` was called.
const Syntax& syntax();
/// A front end calls this once, before any job runs. `chosen` must outlive all jobs.
void set_syntax(const Syntax& chosen);

}  // namespace onnxcut
