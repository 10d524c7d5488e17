// train_vit as it is built on a machine without MPI, ICU, libvips and libcurl.
#include <doctest/doctest.h>

#include <filesystem>
#include <string>

#include "examples/workspace.hpp"

namespace plain_build_test {
namespace {

using namespace retape::testing;

struct PlainBuild : Workspace {
  PlainBuild() { suffix = "_plain"; }
};

TEST_CASE_FIXTURE(PlainBuild, "without the optional components, train_vit trains on IDX files") {
  const Run plain = train("--max-steps 2");
  suffix = "";
  check_same_run(plain, train("--max-steps 2"), 1e-3);

  const ProgramResult symbols =
      run_command("nm --undefined-only " + program("train_vit_plain"), folder);
  check_contains(symbols.out, "crc32");
  for (const char* library : {" MPI_", " vips_", "icu_", " u_is", " curl_"}) {
    CHECK(occurrences(symbols.out, library) == 0);
  }
}

TEST_CASE_FIXTURE(PlainBuild, "it refuses a hub name, an image folder, and several ranks") {
  check_fails("--model org/vit " + train_data, "built without the component hub");

  write("photos/cat/1.png", "");
  check_fails(model + "--train-data photos", "built without the component images");

  launcher = mpirun(2);
  const ProgramResult result = launch(model + train_data);
  CHECK(result.status == 1);
  check_contains(result.err, "one of 2 ranks, but the program was built without MPI");
  CHECK_FALSE(std::filesystem::exists(folder / "out"));
}

}  // namespace
}  // namespace plain_build_test
