// The tier below a CPU's memory, and the memory that the process takes beside its tensors.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <memory>
#include <string>
#include <utility>

#include "retape/cpu/spill_file.hpp"
#include "retape/cpu/threads.hpp"

namespace retape::detail::cpu {

class DiskTier : public Tier {
 public:
  /// A folder that was named is checked at once. The default is opened only if it is needed.
  explicit DiskTier(std::string folder) : folder_(std::move(folder)) {
    if (!folder_.empty()) {
      file();
      return;
    }
    const char* const chosen = std::getenv("TMPDIR");
    folder_ = chosen != nullptr && *chosen != '\0' ? chosen : "/var/tmp";  // /tmp is often in RAM
  }

  std::shared_ptr<WritablePlace> place_for(std::size_t bytes) override {
    return file().place_for(bytes);
  }
  void reserve(std::size_t bytes) override { file().reserve(bytes); }

  std::string name() const override { return folder_; }
  bool wears_out() const override { return true; }
  /// These are 75 GFLOP/s for each thread, and 1 GB/s.
  double operations_per_byte() const override { return 75.0 * get_num_threads(); }

  /// The reserve is for what comes and goes between two readings: batches that workers prepare,
  /// the threads' buffers, and a save's.
  std::size_t overhead(std::size_t held) const override {
    std::size_t all_pages = 0;
    std::size_t resident_pages = 0;
    require(static_cast<bool>(std::ifstream("/proc/self/statm") >> all_pages >> resident_pages),
            "MemoryLimit", "cannot read the process's resident memory from /proc/self/statm");
    const std::size_t resident = resident_pages * static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    const std::size_t reserve = 24_MiB + 2_MiB * static_cast<std::size_t>(get_num_threads());
    return resident - std::min(resident, held) + reserve;
  }

  std::size_t process_peak() const override {
    std::ifstream status("/proc/self/status");
    std::size_t kibibytes = 0;
    for (std::string word; status >> word && word != "VmHWM:";) {
    }
    status >> kibibytes;
    return kibibytes * 1_KiB;
  }

 private:
  SpillFile& file() {
    if (!file_) file_ = std::make_shared<SpillFile>(folder_);
    return *file_;
  }

  std::string folder_;
  std::shared_ptr<SpillFile> file_;
};

}  // namespace retape::detail::cpu
