// decode_image IMAGE...: decodes each file for check_formats.py. Writes IMAGE.ppm with its pixels,
// or IMAGE.txt with the reason why it was refused.
#include <fstream>
#include <span>
#include <string>

#include <retape/data/image.hpp>

namespace rt = retape;

int main(int argc, char** argv) {
  for (const std::string file : std::span(argv + 1, argv + argc)) {
    try {
      const rt::data::Image image = rt::data::read_image(file);
      std::ofstream out(file + ".ppm", std::ios::binary);
      out << "P6 " << image.width << ' ' << image.height << " 255\n";
      out.write(reinterpret_cast<const char*>(image.pixels.data()), std::ssize(image.pixels));
    } catch (const rt::Error& error) {
      std::ofstream(file + ".txt") << error.what();
    }
  }
  return 0;
}
