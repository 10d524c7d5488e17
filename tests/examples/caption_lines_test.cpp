#include <doctest/doctest.h>
#include <nlohmann/json.hpp>

#include <string>

#include "examples/caption_workspace.hpp"

namespace caption_lines_test {

using namespace retape::testing;

TEST_CASE_FIXTURE(ClipWorkspace, "a shard's caption lines are counted, and split they are COCO's") {
  TarMembers members;
  nlohmann::json coco;
  for (int k = 0; k < 3; ++k) {
    const std::string name = std::to_string(k);
    std::string lines;
    for (int line = 0; line <= k; ++line) {
      const std::string caption = words.at(k) + " " + words.at(line);
      lines += caption + "\r\n";
      coco["annotations"].push_back({{"image_id", name}, {"caption", caption}});
    }
    coco["images"].push_back({{"id", name}, {"file_name", name + ".png"}});
    write(name + ".png", picture(k));
    members.emplace_back(name + ".png", picture(k));
    members.emplace_back(name + ".txt", lines);
  }
  write("lines.tar", tar_bytes(members));
  write("lines.json", coco.dump());
  const auto run_on = [&](const std::string& data, const std::string& flags) {
    return run("--model tiny --threads 1 --output out --no-shuffle --batch-size 3 --train-data " +
               data + " --val-data " + data + flags);
  };

  const Run joined = run_on("lines.tar", "");
  check_contains(joined.out, "3 for training");
  check_contains(joined.out, "2 with several lines, such as lines.tar: 1; each is one caption");
  const Run split = run_on("lines.tar", " --caption-lines split");
  check_contains(split.out, "6 for training");
  const Run expected = run_on("lines.json", "");
  for (const char* key : {"loss", "val_loss", "val_image_to_text_r1", "val_text_to_image_r1"}) {
    REQUIRE(!expected[key].empty());
    CHECK(split[key] == expected[key]);
  }
}

}  // namespace caption_lines_test
