// Annotations mean what pycocotools and the VOC devkit take them to mean, or are refused.
#include <doctest/doctest.h>
#include <nlohmann/json.hpp>

#include <cmath>
#include <filesystem>
#include <fstream>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "retape/data/box_ap.hpp"
#include "retape/data/coco.hpp"
#include "retape/data/voc.hpp"
#include "retape/models/vitdet/fcos_targets.hpp"
#include "support/files.hpp"

namespace annotation_meaning_test {

namespace rt = retape;
using doctest::Contains;
using rt::detail::join;
using Objects = std::vector<std::vector<rt::LabeledBox>>;
using Detections = std::vector<std::vector<rt::Detection>>;

struct Files : rt::testing::ScratchFolder {
  std::string put(const std::string& name, const std::string& bytes = "x") const {
    std::filesystem::create_directories(std::filesystem::path(*this / name).parent_path());
    rt::testing::write_file(*this / name, bytes);
    return *this / name;
  }

  static std::string object(const std::string& name, const std::string& more = "",
                            const rt::Box& box = {0, 0, 40, 40}) {
    return join("<object><name>", name, "</name>", more, "<bndbox><xmin>", box.left,
                "</xmin><ymin>", box.top, "</ymin><xmax>", box.right, "</xmax><ymax>", box.bottom,
                "</ymax></bndbox></object>");
  }

  rt::data::Annotations voc(const std::string& content, const std::string& prolog = "") const {
    put("a.jpg");
    put("a.xml", prolog + "<annotation>" + content + "</annotation>");
    return rt::data::read_voc(*this / "");
  }

  static std::string declaration(const std::string& encoding) {
    return R"(<?xml version="1.0" encoding=")" + encoding + R"("?>)";
  }

  rt::data::Annotations coco(const std::string& annotations, const std::string& size = "") const {
    put("a.jpg");
    return rt::data::read_coco(put("a.json", R"({"images": [{"id": 1, "file_name": "a.jpg")" +
                                                 size +
                                                 R"(}], "categories": [{"id": 1, "name": "cat"}],
                                                 "annotations": [)" +
                                                 annotations + "]}"));
  }

  static std::string box(const std::string& more) {
    return R"({"image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4], )" + more + "}";
  }
};

TEST_CASE_FIXTURE(Files, "VOC's XML is read in the encoding that it declares") {
  std::string euros;
  for (int k = 0; k < 500; ++k) euros += "\u20AC";
  for (const auto& [encoding, bytes, name] :
       std::vector<std::tuple<std::string, std::string, std::string>>{
           {"GB2312", "\xB9\xB7", "\u72D7"},
           {"gbk", "\xB9\xB7", "\u72D7"},
           {"Shift_JIS", "\x8C\xA2", "\u72AC"},
           {"windows-1251", "\xEA\xEE\xF2", "\u043A\u043E\u0442"},
           {"windows-1252", std::string(500, '\x80'), euros},
           {"ISO-8859-1", "\xE9", "\u00E9"},
           {"utf-16", "\u72D7", "\u72D7"},
           {"utf8", "&#x72D7;", "\u72D7"}}) {
    CAPTURE(encoding);
    CHECK(voc(object(bytes), declaration(encoding)).classes[0] == name);
  }
  CHECK(voc(object("\u72D7"), "\xEF\xBB\xBF" + declaration("GB2312")).classes[0] == "\u72D7");
  CHECK(voc("<folder>\xB9\xB7</folder>" + object("dog")).classes[0] == "dog");
  CHECK_THROWS_WITH(voc(object("\xB9\xB7")), Contains("object 1: its <name> is not valid UTF-8"));
  CHECK_THROWS_WITH(voc(object("\xB9"), declaration("GB2312")), Contains("encoding GB2312, but"));
  CHECK_THROWS_WITH(voc(object("dog"), declaration("ANSI")), Contains("ANSI, which is unknown"));
}

TEST_CASE_FIXTURE(Files, "no part of a VOC object is dropped unnoticed") {
  CHECK(voc(object("ho<!-- sic -->t <![CDATA[dog]]>")).classes[0] == "hot dog");
  CHECK_THROWS_WITH(voc(object("dog", "<bndbox/>")), Contains("more than one <bndbox>"));
  CHECK_THROWS_WITH(voc("</annotation><annotation>"), Contains("more than one <annotation>"));
  CHECK_THROWS_WITH(voc(object("dog", "<difficult>2</difficult>")), Contains("<difficult> is '2'"));
  CHECK_THROWS_WITH(voc(object("&d;"), R"(<!DOCTYPE annotation [<!ENTITY d "dog">]>)"),
                    Contains("defines entities"));
  CHECK_THROWS_WITH(voc("<object><name>a</name><bndbox><xmin>5%</xmin></bndbox></object>"),
                    Contains("<xmin> is '5%'"));
}

TEST_CASE_FIXTURE(Files, "a name in a VOC list keeps its subfolder") {
  for (const std::string name : {"day/1", "night/1"}) {
    put(name + ".jpg");
    put(name + ".xml", "<annotation/>");
  }
  const rt::data::Annotations set = rt::data::read_voc(put("list.txt", "day/1\nnight/1\n"));
  CHECK(set.images[1].file == *this / "night/1.jpg");
  CHECK(std::get<std::string>(set.images[1].id) == "night/1");
}

TEST_CASE_FIXTURE(Files, "a difficult object excuses a detection by IoU, not by lying around it") {
  const Objects objects{
      voc(object("dog", "<difficult>1</difficult>") + object("dog", "", {50, 0, 90, 40}))
          .images[0]
          .objects};
  const auto ap_after = [&](const rt::Box& box) {
    const Detections found{{{box, 0, 0.9}, {box, 0, 0.8}, {{50, 0, 90, 40}, 0, 0.7}}};
    return rt::data::box_ap(objects, found).ap50;
  };
  CHECK(ap_after({0, 0, 40, 21}) == doctest::Approx(1));
  CHECK(ap_after({0, 0, 40, 19}) == doctest::Approx(1.0 / 3));

  rt::models::FcosTargets targets({{{1, 3}, 32}});
  targets.add_image(objects[0]);
  CHECK(targets.labels() == std::vector<rt::Index>{targets.ignored, targets.background, 0});
}

TEST_CASE_FIXTURE(Files, "box AP with difficult objects is that of the devkit's matching") {
  using Rows = std::vector<std::vector<double>>;
  const auto test = nlohmann::json::parse(std::ifstream(RETAPE_FIXTURES "/difficult_ap.json"));
  const auto box_in = [](const std::vector<double>& row) {
    return rt::Box{row[2], row[3], row[2] + row[4], row[3] + row[5]};
  };
  std::vector<std::string> texts(test["images"].get<std::size_t>());
  for (const auto& row : test["objects"].get<Rows>()) {
    texts[std::lround(row[0])] +=
        object("dog", join("<difficult>", row[6], "</difficult>"), box_in(row));
  }
  Objects objects;
  for (const std::string& text : texts) objects.push_back(voc(text).images[0].objects);
  Detections found(objects.size());
  for (const auto& row : test["found"].get<Rows>()) {
    found[std::lround(row[0])].push_back({box_in(row), 0, row[6]});
  }
  const rt::data::BoxAp ap = rt::data::box_ap(objects, found);
  auto expected = test["ap"].begin();
  for (const double value : {ap.ap, ap.ap50, ap.ap75}) {
    CHECK(value == doctest::Approx((expected++)->get<double>()).epsilon(1e-12));
  }
}

TEST_CASE_FIXTURE(Files, "each key of COCO's JSON that changes a result is honoured or refused") {
  const rt::data::AnnotatedImage image =
      coco(box(R"("area": "7", "ignore": 1, "caption": "a cat")"),
           R"(, "height": "20", "width": 30)")
          .images[0];
  CHECK(image.objects == std::vector<rt::LabeledBox>{{.box = {1, 2, 4, 6}, .area = 7}});
  CHECK(image.size == rt::Size2d(20, 30));
  CHECK(image.captions == std::vector<std::string>{"a cat"});
  for (const auto& [entries, message] : std::vector<std::pair<std::string, const char*>>{
           {box(R"("iscrowd": "1")"), R"([0]: iscrowd is "1", not 0 or 1)"},
           {box(R"("iscrowd": 2)"), "[0]: iscrowd is 2"},
           {box(R"("area": [12])"), "[0]: area is [12], not a number"},
           {box(R"("id": 4)") + "," + box(R"("id": 4)"), "[1]: an earlier entry has the same id"},
           {"[" + box(R"("id": 4)") + "]", "annotations[0]: it is not an object"},
           {R"(], "annotations": [)", R"(it has "annotations" twice)"}}) {
    CHECK_THROWS_WITH(coco(entries), Contains(message));
  }
}

}  // namespace annotation_meaning_test
