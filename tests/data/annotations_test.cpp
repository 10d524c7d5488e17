#include <doctest/doctest.h>

#include <cstdlib>
#include <filesystem>
#include <string>
#include <vector>

#include "retape/data/coco.hpp"
#include "retape/data/image_processor.hpp"
#include "retape/data/voc.hpp"
#include "support/files.hpp"

namespace annotations_test {

namespace rt = retape;
using namespace rt::testing;
using doctest::Contains;
using rt::data::Annotations;
using Names = std::vector<std::string>;
using Objects = std::vector<rt::LabeledBox>;

struct Folder : ScratchFolder {
  std::string put(const std::string& name, const std::string& bytes = "x") const {
    std::filesystem::create_directories(std::filesystem::path(*this / name).parent_path());
    write_file(*this / name, bytes);
    return *this / name;
  }

  Annotations coco(const std::string& annotations) const {
    put("val2017/a.jpg");
    put("val2017/sub/b.jpg");
    return rt::data::read_coco(
        put("annotations/instances_val2017.json",
            "\xEF\xBB\xBF{\"info\": {\"images\": [{}]}, \"annotations\": [" + annotations + R"(],
        "images": [{"id": 9, "file_name": "a.jpg", "height": 20, "width": 30}, {"id": "b", "file_name": "sub\\b.jpg"}],
        "categories": [{"id": 7, "name": "dog"}, {"id": 3, "name": "cat"}]})"));
  }

  static std::string object(const std::string& name, const std::string& xmax,
                            const std::string& more = "") {
    return "<object><name> " + name + "\r\n</name>" + more +
           "<bndbox><xmin>1</xmin><ymin>2.5</ymin><xmax>" + xmax +
           "</xmax><ymax>9</ymax></bndbox></object>";
  }
};

TEST_CASE_FIXTURE(Folder, "COCO's boxes and captions are read, and what is empty is counted") {
  const Annotations read = coco(R"(
      {"image_id": 9, "category_id": 7, "bbox": [1, 2, 3, 4.5], "area": 6, "segmentation": [[1, 2]]},
      {"image_id": 9.0, "category_id": 3, "bbox": [0, 0, 5, 5], "iscrowd": 1, "segmentation": {"counts": []}},
      {"image_id": 9, "category_id": 3, "bbox": [1, 1, 0, 5]},
      {"image_id": "b", "caption": " A cat.\n"}, {"image_id": "b", "caption": ""}, {"image_id": 9, "caption": null})");
  CHECK(read.classes == Names{"cat", "dog"});
  CHECK(std::get<rt::Index>(read.class_ids[1]) == 7);
  CHECK(read.images[0].objects == Objects{{{1, 2, 4, 6.5}, 1, false, 6}, {{0, 0, 5, 5}, 0, true}});
  CHECK(read.images[0].size == rt::Size2d(20, 30));
  CHECK(read.images[1].file == *this / "val2017/sub/b.jpg");
  CHECK(read.images[1].objects.empty());
  CHECK(read.images[1].captions == Names{"A cat."});
  CHECK(read.empty_boxes == 1);
  CHECK(read.blank_captions == 2);
}

TEST_CASE_FIXTURE(Folder, "a fault in COCO's JSON is named with its entry") {
  const std::string good = R"({"image_id": 9, "category_id": 7, "bbox": [1, 2, 3, 4]},)";
  for (const auto& [entry, message] : std::vector<std::pair<std::string, const char*>>{
           {R"({"image_id": 8, "caption": "x"})", "annotations[1]: its image_id is not among"},
           {R"({"image_id": 9, "category_id": 1, "bbox": [1, 2, 3, 4]})",
            "[1]: its category_id is not"},
           {R"({"image_id": 9, "category_id": 7, "bbox": [1, 2, 3]})", "[1]: bbox is [1,2,3], not"},
           {R"({"image_id": 9, "category_id": 7})", "[1]: it has no \"bbox\""},
           {R"({"image_id": 1.5})", "[1]: image_id is 1.5"},
           {"{", "not valid JSON"},
           {std::string(100, '['), "nests deeper"}}) {
    CHECK_THROWS_WITH(coco(good + entry), Contains(message));
  }
  CHECK_THROWS_WITH(rt::data::read_coco(put("list.json", "[[{}], {}]")),
                    Contains("not in COCO's format"));
  const std::string lost = put("x/lost.json", R"({"images": [{"id": 1, "file_name": "a.jpg"}]})");
  CHECK_THROWS_WITH(rt::data::read_coco(lost), Contains("name the images' folder"));
  CHECK_THROWS_WITH(rt::data::read_coco(lost, {*this / "x"}), Contains("there is no image"));
  CHECK(rt::data::read_coco(lost, {*this / "val2017"}).images.size() == 1);
}

TEST_CASE_FIXTURE(Folder, "VOC's boxes are read from a list or a folder") {
  put("JPEGImages/a.jpg");
  put("JPEGImages/other.png");
  put("Annotations/._a.xml");
  put("Annotations/a.xml",
      "\xEF\xBB\xBF<annotation><filename>other.png</filename><size><width>30</width><height>20</"
      "height></size>" +
          object("d&amp;g", "5") + object("cat", "7", "<difficult>1</difficult>") +
          object("cat", "1") + "</annotation>");
  put("Annotations/b.xml", "<annotation><filename>C:\\x\\other.png</filename></annotation>");
  for (const std::string& path :
       {put("ImageSets/Main/val.txt", "a\r\n\r\n b\r\n"), *this / "", *this / "Annotations"}) {
    const Annotations read = rt::data::read_voc(path);
    CHECK(read.classes == Names{"cat", "d&g"});
    REQUIRE(read.images.size() == 2);
    CHECK(read.images[0].file == *this / "JPEGImages/a.jpg");
    CHECK(read.images[0].size == rt::Size2d(20, 30));
    CHECK(read.images[0].objects ==
          Objects{{{1, 2.5, 5, 9}, 1}, {.box = {1, 2.5, 7, 9}, .difficult = true}});
    CHECK(read.images[1].file == *this / "JPEGImages/other.png");
    CHECK(read.empty_boxes == 1);
  }
  CHECK_THROWS_WITH(rt::data::read_voc(put("ImageSets/Main/val.txt", "c")),
                    Contains("it lists 'c'"));
  for (const auto& [text, message] : std::vector<std::pair<std::string, const char*>>{
           {"<annotation>", "a.xml: not valid XML"},
           {"<svg/>", "a.xml: it has no <annotation>"},
           {"<annotation>" + object("cat", "wide") + "</annotation>",
            "object 1: <xmax> is 'wide'"}}) {
    put("Annotations/a.xml", text);
    CHECK_THROWS_WITH(rt::data::read_voc(*this / ""), Contains(message));
  }
}

TEST_CASE("a placement takes a box to where its pixels went") {
  rt::data::Image image{60, 90, 1, std::vector<std::uint8_t>(5400)};
  for (rt::Index k = 0; k < 600; ++k) image.pixels[(20 + k / 30) * 90 + 25 + k % 30] = 255;
  rt::data::ImageProcessor processor{
      .size = {.shortest_edge = 48}, .do_center_crop = true, .crop_size = {40, 50}};
  std::vector<float> pixels(2000);
  for (rt::Index sample = 0; sample < 20; ++sample) {
    rt::data::SampleRandom random(0, 0, sample);
    const rt::data::Placement place =
        sample == 0 ? processor.prepare(image, pixels)
                    : processor.prepare(image, {.crop_scale = {0.3, 1}}, random, pixels);
    const rt::Box box = place({25, 20, 55, 40});
    for (rt::Index k = 0; k < 2000; ++k) {
      const auto [row, column] = std::div(k, rt::Index{50});
      const double x = static_cast<double>(column) + 0.5;
      const double y = static_cast<double>(row) + 0.5;
      const double inside = std::min({x - box.left, box.right - x, y - box.top, box.bottom - y});
      if (std::abs(inside) > 0.6) REQUIRE((pixels[k] > 0) == (inside > 0));
    }
  }
}

TEST_CASE("the blood cells and COCO's own files have the counts that their sources state" *
          doctest::skip(std::getenv("RETAPE_TEST_DATA") == nullptr)) {
  const std::filesystem::path data = rt::detail::join(std::getenv("RETAPE_TEST_DATA"));
  std::size_t boxes = 0;
  std::size_t captions = 0;
  const auto count = [&](const Annotations& read) {
    boxes += read.empty_boxes;
    for (const rt::data::AnnotatedImage& image : read.images) {
      boxes += image.objects.size();
      captions += image.captions.size();
    }
    return read.empty_boxes;
  };
  CHECK(count(rt::data::read_voc(data / "bccd")) == 2);
  CHECK(std::exchange(boxes, 0) == 4888);
  for (const auto& file : std::filesystem::directory_iterator(data / "coco-tiny/annotations")) {
    count(rt::data::read_coco(file));
  }
  CHECK(boxes == 184);
  CHECK(captions == 165);
}

}  // namespace annotations_test
