#include <doctest/doctest.h>

#include <string>
#include <vector>

#include <retape/data/image_processor_config.hpp>

#include "data/image_fixtures.hpp"
#include "support/folder_edits.hpp"

namespace image_processor_edits_test {

namespace rt = retape;
using namespace rt::testing;

TEST_CASE("edited image settings give transformers' pixels, or a refusal that names the key") {
  const rt::data::Image picture =
      image_fixtures::image_from(image_fixtures::expected("picture")[0]);
  for (const nlohmann::json& edit : folder_edits("images.jsonl")) {
    check_edit(edit, [&](const std::string& folder) {
      const rt::data::ImageProcessor processor = rt::data::read_image_processor(folder);
      const rt::Shape shape{3, processor.height(), processor.width()};
      FolderOutput output{shape, std::vector<float>(shape.numel())};
      processor.prepare(picture, output.values);
      return output;
    });
  }
}

TEST_CASE("settings that a processor would pass to its image processor are refused") {
  const ScratchFolder folder;
  write_file(folder / "preprocessor_config.json", "{}");
  write_file(folder / "processor_config.json", R"({"images_kwargs": {"do_normalize": false}})");
  CHECK_THROWS_WITH(rt::data::read_image_processor(folder / ""),
                    doctest::Contains("processor_config.json: images_kwargs is"));
}

}  // namespace image_processor_edits_test
