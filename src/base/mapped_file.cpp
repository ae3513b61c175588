#include "onnxcut/base/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <system_error>

#include "onnxcut/base/error.h"

namespace onnxcut {

MappedFile::MappedFile(std::string path) : path_(std::move(path)) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const int file = open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  struct stat status = {};
  std::string problem;
  if (file < 0 || fstat(file, &status) != 0) {
    problem = std::generic_category().message(errno);
  } else if (!S_ISREG(status.st_mode)) {
    problem = S_ISDIR(status.st_mode) ? "it is a folder" : "it is not a regular file";
  } else if (const auto size = static_cast<size_t>(status.st_size); size > 0) {
    const void* start = mmap(nullptr, size, PROT_READ, MAP_SHARED, file, 0);
    if (start == MAP_FAILED) {
      problem = std::generic_category().message(errno);
    } else {
      bytes_ = {static_cast<const char*>(start), size};
    }
  }
  if (file >= 0) close(file);
  if (!problem.empty()) throw InputError("cannot read ", quote(path_), ": ", problem);
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

void MappedFile::release(std::string_view part) const {
  if (part.empty()) return;
  // Touching one byte may map a whole block of this size around it.
  constexpr size_t block = 2 << 20;
  const auto offset = static_cast<size_t>(part.data() - bytes_.data());
  const size_t begin = offset / block * block;
  const size_t end = std::min((offset + part.size() + block - 1) / block * block, bytes_.size());
  madvise(const_cast<char*>(bytes_.data()) + begin, end - begin, MADV_DONTNEED);
}

}  // namespace onnxcut
