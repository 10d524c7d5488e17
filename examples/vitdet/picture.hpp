// Images with their objects and detections, as one SVG.
#pragma once

#include <algorithm>
#include <array>
#include <iomanip>
#include <sstream>
#include <string>
#include <vector>

#include <retape/data/image.hpp>
#include <retape/data/image_processor.hpp>
#include <retape/io/xml_text.hpp>

#include "box_set.hpp"

namespace trainer {

class BoxPicture {
 public:
  static constexpr Index most_images = 6;

  /// `found` has the detections of the set's first images.
  static std::string of(const BoxSet& set, const std::vector<std::vector<rt::Detection>>& found) {
    BoxPicture picture;
    const Index count = std::min(most_images, std::ssize(found));
    const Index width = std::min(count, columns) * (panel.width + gap);
    const Index height = (count + columns - 1) / columns * (panel.height + gap) + heading;
    picture.svg_ << std::fixed << std::setprecision(1)
                 << R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 )" << width << ' '
                 << height << R"(" font-family="sans-serif" font-size="11">)" << '\n'
                 << R"(<rect width="100%" height="100%" fill="#444"/><text y="14" fill="white">)"
                 << "Dashed: the annotations. In colour: detections with a score of " << least_score
                 << " or more.</text>\n";
    for (Index k = 0; k < count; ++k) picture.draw_panel(set, k, found[k]);
    return picture.svg_.str() + "</svg>\n";
  }

 private:
  static constexpr rt::Size2d panel{360, 480};
  static constexpr Index columns = 3, gap = 8, heading = 22;
  static constexpr double least_score = 0.4;

  void draw_box(const rt::Box& box, const std::string& style) {
    svg_ << "<rect x=\"" << box.left << "\" y=\"" << box.top << "\" width=\"" << box.width()
         << "\" height=\"" << box.height() << R"(" fill="none" )" << style << "/>\n";
  }

  void draw_panel(const BoxSet& set, Index sample, const std::vector<rt::Detection>& found) {
    constexpr std::array colours{"#d7191c", "#1a53ff", "#008a2e", "#e66100", "#8e24aa", "#00838f"};
    const rt::data::Image image = set.read_image(sample, 3);
    const rt::Size2d frame = set.frame(sample);
    const rt::Size2d shown(
        std::clamp<Index>(image.height * panel.width / image.width, 1, panel.height),
        std::clamp<Index>(image.width * panel.height / image.height, 1, panel.width));
    svg_ << "<g transform=\"translate(" << sample % columns * (panel.width + gap) << ' '
         << sample / columns * (panel.height + gap) + heading << ")\"><image width=\""
         << shown.width << "\" height=\"" << shown.height << "\" href=\""
         << rt::data::jpeg_data_url(rt::data::resize(image, shown)) << "\"/>\n";
    for (const rt::LabeledBox& object : set.images[sample].objects) {
      draw_box(object.box.resized(frame, shown).clipped(shown),
               R"(stroke="white" stroke-dasharray="4 3")");
    }
    for (const auto& [own, label, score] : found) {
      if (score < least_score) continue;
      const rt::Box box = own.resized(frame, shown);
      const std::string colour = colours[label % colours.size()];
      draw_box(box, "stroke=\"" + colour + R"(" stroke-width="1.5")");
      svg_ << "<text x=\"" << box.left + 2 << "\" y=\"" << box.top + 11 << "\" fill=\"" << colour
           << "\">" << rt::io::xml_text(set.classes[label]) << ' '
           << join(std::fixed, std::setprecision(2), score) << "</text>\n";
    }
    svg_ << "</g>\n";
  }

  std::ostringstream svg_;
};

}  // namespace trainer
