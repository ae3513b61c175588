#include <algorithm>

#include "base/system.h"
#include "cli/parser.h"
#include "cli/terminal.h"
#include "job/remedies.h"
#include "onnxcut/base/error.h"
#include "onnxcut/datum/datum.h"

namespace onnxcut::cli {
namespace {

using Words = std::vector<std::string>;

Outcome run(const Words& words) {
  const Command main = job_command();
  const std::vector<Command> subcommands{inspect_command(), compare_command(), split_command(), join_command(),
                                         list_command()};
  std::variant<Call, Help> parsed = parse(main, subcommands, words);
  if (const auto* help = std::get_if<Help>(&parsed)) return {help->text};
  auto& [command, call] = std::get<Call>(parsed);
  call.style = style_for(stdout);
  const ProgressBar progress(!call.has("--quiet") && !call.has("--verbose"));
  const StageLog log(call.has("--verbose"));
  Outcome outcome;
  spell_remedies_of([&] { outcome = command->run(call); });
  return outcome;
}

bool print(std::FILE* stream, std::string text) {
  if (!text.empty() && !text.ends_with('\n')) text += '\n';
  return std::fwrite(text.data(), 1, text.size(), stream) == text.size() && std::fflush(stream) == 0;
}

Outcome failure(const std::string& message, int status, const Words& words) {
  print(stderr, cat("onnxcut: ", style_for(stderr).red("error:"), ' ', message));
  if (std::ranges::count(words, "--json") == 0) return {"", status};
  return {to_json(Datum::Map{{"error", message}, {"status", status}}), status};
}

Outcome run_and_catch(const Words& words) {
  try {
    return run(words);
  } catch (const InputError& error) {
    return failure(error.what(), 2, words);
  } catch (const Error& error) {
    return failure(error.what(), 1, words);
  } catch (const std::bad_alloc&) {
    return failure("out of memory", 1, words);
  } catch (const std::exception& error) {
    return failure("a fault in onnxcut itself: " + printable(error.what()), 1, words);
  }
}

}  // namespace
}  // namespace onnxcut::cli

int main(int count, char** words) {  // NOLINT(bugprone-exception-escape)
  using namespace onnxcut::cli;
  onnxcut::os::ignore_file_size_signal();
  const Outcome outcome = run_and_catch({words + 1, words + count});
  if (!print(stdout, outcome.text)) return failure("cannot write to standard output", 2, {}).status;
  return outcome.status;
}
