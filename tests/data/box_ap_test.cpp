#include "retape/data/box_ap.hpp"

#include <doctest/doctest.h>
#include <nlohmann/json.hpp>

#include <cmath>
#include <fstream>
#include <vector>

namespace box_ap_test {

namespace rt = retape;
using Rows = std::vector<std::vector<double>>;

rt::Box box_in(const std::vector<double>& row) {
  return {row[2], row[3], row[2] + row[4], row[3] + row[5]};
}

TEST_CASE("box AP is pycocotools', with crowds, ties, sizes and more than 100 detections") {
  const auto cases = nlohmann::json::parse(std::ifstream(RETAPE_FIXTURES "/box_ap.json"));
  REQUIRE(cases.size() == 3);
  for (const nlohmann::json& each : cases) {
    std::vector<std::vector<rt::LabeledBox>> objects(each["images"].get<std::size_t>());
    std::vector<std::vector<rt::Detection>> found(objects.size());
    for (const auto& row : each["objects"].get<Rows>()) {
      objects[std::lround(row[0])].push_back(
          {box_in(row), std::lround(row[1]), row[7] == 1, row[6]});
    }
    for (const auto& row : each["found"].get<Rows>()) {
      found[std::lround(row[0])].push_back({box_in(row), std::lround(row[1]), row[6]});
    }
    const rt::data::BoxAp ap = rt::data::box_ap(objects, found);
    auto expected = each["ap"].begin();
    for (const double value : {ap.ap, ap.ap50, ap.ap75, ap.ap_small, ap.ap_medium, ap.ap_large}) {
      CHECK((std::isnan(value) ? -1 : value) ==
            doctest::Approx((expected++)->get<double>()).epsilon(1e-12));
    }
  }
}

TEST_CASE(
    "NMS keeps the best of a label's overlapping boxes, and a suppressed one suppresses none") {
  const rt::Detection best{{0, 0, 10, 10}, 0, 0.9};
  const rt::Detection near{{3, 0, 13, 10}, 0, 0.8};
  const rt::Detection beyond{{6, 0, 16, 10}, 0, 0.7};
  const rt::Detection other{{0, 0, 10, 10}, 1, 0.6};
  CHECK(rt::box_iou(best.box, near.box) == doctest::Approx(7.0 / 13));
  CHECK(rt::nms({other, beyond, near, best}, 0.5) == std::vector{best, beyond, other});
  CHECK(rt::nms({near, best}, 0.6) == std::vector{best, near});
}

}  // namespace box_ap_test
