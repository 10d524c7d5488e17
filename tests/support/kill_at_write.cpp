// Stands in for the C library's calls that change a folder, to simulate a crash at each of them.
// With RETAPE_KILL_AT=N the process kills itself before its Nth such call. RETAPE_NO_EXCHANGE makes
// the file system refuse to swap two folders, as NFS does.
#include <dlfcn.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>

namespace {

template <class... Arguments>
int call_unless_killed(const char* name, Arguments... arguments) {
  static long calls = 0;
  const char* fatal = std::getenv("RETAPE_KILL_AT");
  if (fatal != nullptr && ++calls == std::strtol(fatal, nullptr, 10)) std::raise(SIGKILL);
  return reinterpret_cast<int (*)(Arguments...)>(dlsym(RTLD_NEXT, name))(arguments...);
}

}  // namespace

extern "C" {

int fsync(int file) { return call_unless_killed("fsync", file); }
int remove(const char* path) noexcept { return call_unless_killed("remove", path); }

int rename(const char* from, const char* to) noexcept {
  return call_unless_killed("rename", from, to);
}

int renameat2(int from_folder, const char* from, int to_folder, const char* to,
              unsigned flags) noexcept {
  if (std::getenv("RETAPE_NO_EXCHANGE") != nullptr) {
    errno = EINVAL;
    return -1;
  }
  return call_unless_killed("renameat2", from_folder, from, to_folder, to, flags);
}

}  // extern "C"
