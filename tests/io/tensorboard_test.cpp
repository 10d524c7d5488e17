#include <doctest/doctest.h>
#include <sys/resource.h>

#include <cmath>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <ctime>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include <retape/io/tensorboard.hpp>
#include <retape/io/tensorboard/events.hpp>

#include "support/files.hpp"

namespace {
namespace tensorboard_test {

namespace rt = retape;
namespace tfevents = rt::detail::tfevents;
using namespace rt::testing;
using rt::io::TensorBoardWriter;

/// The events of a file without their times, after a check of each record's frame.
std::vector<std::string> events_of(const std::string& path, double expected_time) {
  const std::string file = read_file(path);
  std::vector<std::string> events;
  for (std::size_t start = 0; start < file.size();) {
    std::uint64_t length = 0;
    REQUIRE(start + 16 <= file.size());
    std::memcpy(&length, file.data() + start, 8);
    const std::string event = file.substr(start + 12, length);
    REQUIRE(file.substr(start, length + 16) == tfevents::record(event));
    REQUIRE(event.at(0) == 9);  // field 1, a double
    double time = 0;
    std::memcpy(&time, event.data() + 1, 8);
    CHECK(std::abs(time - expected_time) < 600);
    events.push_back(event.substr(9));
    start += length + 16;
  }
  return events;
}

std::vector<std::string> new_events_of(const std::string& path) {
  return events_of(path, static_cast<double>(std::time(nullptr)));
}

/// The error of a flush while no file may grow past `bytes`, as on a full disk.
std::string flush_within(TensorBoardWriter& writer, rlim_t bytes) {
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit limit{bytes, before.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &limit);
  std::string message = "nothing was thrown";
  try {
    writer.flush();
  } catch (const rt::Error& error) {
    message = error.what();
  }
  setrlimit(RLIMIT_FSIZE, &before);
  std::signal(SIGXFSZ, handler);
  return message;
}

TEST_CASE("CRC-32C has the standard's check values") {
  CHECK(tfevents::crc32c("") == 0);
  CHECK(tfevents::crc32c("123456789") == 0xE3069283U);
  CHECK(tfevents::crc32c(std::string(32, '\0')) == 0x8A9136AAU);
  CHECK(tfevents::crc32c(std::string(32, '\xFF')) == 0x62A8AB43U);
}

TEST_CASE("TensorBoardWriter writes the bytes that TensorBoard's own writer does") {
  const ScratchFolder folder;
  std::string path;
  {
    TensorBoardWriter first(folder / "new/run", {.purge_step = 7});
    first.add_scalar("loss", 0.1, 0);
    TensorBoardWriter writer = std::move(first);
    writer.add_scalar("val/précision", 0, 300);
    writer.add_scalar(std::string(200, 'x'), -1e300, rt::Index{1} << 40);
    writer.add_scalar("lr", 3e-5, -1);
    path = writer.path();
  }
  const std::vector<std::string> events = new_events_of(path);
  CHECK(events.size() == 7);
  CHECK(events == events_of(RETAPE_FIXTURES "/scalars.tfevents", 1.7e9));
}

TEST_CASE("TensorBoardWriter's file sorts after all earlier ones") {
  const ScratchFolder folder;
  write_file(folder / "events.out.tfevents.junk-is-no-time", "");
  std::string last = folder / "events.out.tfevents.1";
  for (int run = 0; run < 12; ++run) {
    if (run == 6) {  // from a machine whose clock is ahead
      last = folder / "events.out.tfevents.9000000000.zebra";
      write_file(last, "");
    }
    const TensorBoardWriter writer(folder / "");
    CHECK(writer.path().string() > last);
    last = writer.path();
    CHECK(new_events_of(last).size() == 1);  // the version, and no purge
  }
}

TEST_CASE("TensorBoardWriter reports a full disk, and goes on once there is room") {
  const ScratchFolder folder;
  TensorBoardWriter writer(folder / "run");
  const std::string path = writer.path();
  writer.add_scalar("loss", 1, 1);
  const rlim_t mid_record = std::filesystem::file_size(path) + 10;
  CHECK(flush_within(writer, mid_record) == "TensorBoardWriter: " + path + ": File too large");
  writer.add_scalar("loss", 2, 2);
  writer.flush();
  CHECK(new_events_of(path).size() == 3);

  CHECK_THROWS_WITH(writer.add_scalar("", 1, 1), doctest::Contains("the tag is empty"));
  CHECK_THROWS_WITH(TensorBoardWriter(path + "/below"), doctest::Contains("/below: Not a dir"));
}

}  // namespace tensorboard_test
}  // namespace
