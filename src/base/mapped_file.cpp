#include "base/mapped_file.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "base/bus_error_guard.h"
#include "base/system.h"
#include "onnxcut/base/error.h"

namespace onnxcut {

/// Tells whether a file still holds what it did when it was opened.
class MappedFile::Watch {
 public:
  std::atomic<bool> has_changed = false;

  /// A model may have a data file for each tensor, so once a quarter of the process's descriptors are in use, further
  /// files are watched by their paths alone.
  Watch(const std::string& path, os::Descriptor file, const os::FileStatus& status)
      : path_(std::filesystem::absolute(path)), opened_(status) {
    if (std::cmp_less_equal(file.number(), os::descriptor_limit() / 4)) file_ = std::move(file);
  }

  bool is_intact() {
    const std::optional<os::FileStatus> now = file_ ? os::status_of(file_) : status_at_its_path();
    if (now && was_written_to(*now)) has_changed = true;
    return !has_changed;
  }

 private:
  /// Nothing where the path now leads to another file.
  std::optional<os::FileStatus> status_at_its_path() const {
    const std::optional<os::FileStatus> status = os::status_of(path_);
    return status && status->identity == opened_.identity ? status : std::nullopt;
  }

  bool was_written_to(const os::FileStatus& now) const {
    if (now.size != opened_.size || now.modified != opened_.modified) return true;
    // `cp -p` can leave both as they were. The time of the last change still moves, as it does for a new name or owner.
    if (now.changed == opened_.changed) return false;
    const std::optional<os::FileStatus> at_its_path = status_at_its_path();
    return at_its_path && at_its_path->attributes == opened_.attributes;
  }

  std::string path_;
  os::Descriptor file_;
  os::FileStatus opened_;
};

MappedFile::MappedFile(std::string path) : path_(std::move(path)) {
  const auto failure = [this](std::string_view why) { return InputError("cannot read ", quote(path_), ": ", why); };
  try {
    os::Descriptor file = os::open_for_reading(path_);
    const os::FileStatus status = os::status_of(file).value_or(os::FileStatus());
    if (!status.is_regular) throw failure(status.is_folder ? "it is a folder" : "it is not a regular file");
    bytes_ = os::map(file, status.size);
    watch_ = std::make_unique<Watch>(path_, std::move(file), status);
  } catch (const std::system_error& error) {
    os::unmap(bytes_);
    throw failure(error.code().message());
  }
}

MappedFile::~MappedFile() { os::unmap(bytes_); }

void MappedFile::read(const std::function<void(std::string_view)>& use) const {
  const auto require_intact = [this] {
    if (!watch_->is_intact()) throw InputError(quote(path_), " has been written to since it was opened; read it again");
  };
  try {
    const BusErrorGuard guard(bytes_, watch_->has_changed);
    use(bytes_);
  } catch (const std::exception&) {
    require_intact();  // the change is the real cause
    throw;
  }
  require_intact();
}

void MappedFile::release(std::string_view part) const {
  if (part.empty()) return;
  // Touching one byte may map a whole block of this size around it.
  constexpr size_t block = 2 << 20;
  const auto offset = static_cast<size_t>(part.data() - bytes_.data());
  const size_t begin = offset / block * block;
  const std::string_view blocks = bytes_.substr(begin, (offset + part.size() + block - 1) / block * block - begin);
  // Small tensors share a block, which each would have to map again. So that block stays until reading moves on.
  const bool stays = blocks.size() <= block && part.size() < blocks.size() / 8;
  const size_t previous = resident_block_.exchange(stays ? begin : no_block);
  if (previous != no_block && previous != begin) os::release_pages(bytes_.substr(previous, block));
  if (!stays) os::release_pages(blocks);
}

}  // namespace onnxcut
