#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <filesystem>

#include "io/pending_file.h"
#include "onnxcut/base/error.h"
#include "onnxcut/inspect/inspect.h"

namespace onnxcut {
namespace {

/// A file without a name. Unlike a pipe, it cannot fill up while nobody reads.
class Scratch {
 public:
  explicit Scratch(std::string_view text = "") : file_(std::tmpfile()) {
    if (!file_ || std::fwrite(text.data(), 1, text.size(), file_.get()) != text.size() ||
        std::fseek(file_.get(), 0, SEEK_SET) != 0) {
      throw InputError("cannot write a temporary file");
    }
  }

  int descriptor() const { return fileno(file_.get()); }

  std::string contents() const {
    std::string text(std::max<off_t>(lseek(descriptor(), 0, SEEK_END), 0), '\0');
    if (pread(descriptor(), text.data(), text.size(), 0) != std::ssize(text))
      throw InputError("cannot read a temporary file");
    return text;
  }

 private:
  struct Close {
    void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
  };
  std::unique_ptr<std::FILE, Close> file_;
};

std::string rendered(const std::string& dot, const std::string& format) {
  const Scratch input(dot), output, errors;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input.descriptor(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output.descriptor(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, errors.descriptor(), STDERR_FILENO);
  std::string program = "dot", option = "-T" + format;
  const std::array<char*, 3> words{program.data(), option.data(), nullptr};
  pid_t child = 0;
  const int failure = posix_spawnp(&child, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (failure != 0) {
    throw RequestError("drawing a .", format,
                       " file needs Graphviz's program dot on the PATH; install Graphviz, or draw to a .dot file");
  }
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  if (status != 0) throw RequestError("Graphviz's dot failed: ", printable(errors.contents()));
  return output.contents();
}

}  // namespace

void save_drawing(const Model& model, const Inspection& inspection, const std::string& path) {
  const std::string ending = lowercase(std::filesystem::path(path).extension().string());
  const bool is_text = ending == ".dot" || ending == ".gv";
  if (!is_text && ending != ".svg" && ending != ".png") {
    throw InputError("cannot draw to ", quote(path), ": its name must end in .dot, .svg or .png");
  }
  for (const std::string& source : model.source_files) {
    std::error_code absent;
    if (std::filesystem::equivalent(source, path, absent))
      throw InputError("cannot draw to ", quote(path), ": the model needs that file");
  }
  write_file(path, is_text ? inspection.drawing : rendered(inspection.drawing, ending.substr(1)));
}

}  // namespace onnxcut
