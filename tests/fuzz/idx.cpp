// The input is an IDX file, plain or gzipped. It is read alone, and as images with two labels.
#include <retape/data/idx.hpp>

#include "fuzz/target.hpp"

namespace rt = retape;
using rt::testing::idx_header;

std::vector<std::string> fuzz::seeds() {
  std::vector<std::string> all;
  for (const rt::Shape& shape : {rt::Shape{3}, rt::Shape{2, 3, 2}, rt::Shape{2, 1, 2, 3}}) {
    all.push_back(idx_header(shape) + std::string(shape.numel(), '\7'));
    rt::testing::write_gzip(scratch_path("seed.gz"), all.back());
    all.push_back(rt::testing::read_file(scratch_path("seed.gz")));
  }
  return all;
}

void fuzz::run(std::string_view input) {
  const std::filesystem::path file = scratch_file("images-idx3", input);
  const rt::data::IdxArray array = rt::data::read_idx(file);
  expect(std::ssize(array.values) == array.shape.numel(), "a value for each element");

  scratch_file("labels-idx1", idx_header({2}) + "\1\2");
  const rt::data::IdxImages images = rt::data::read_idx_images(file);
  expect(images.shape.rank() == 4 && images.shape[0] == 2, "a label for each image");
}
