#include <doctest/doctest.h>

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include <retape/data/idx.hpp>

#include "support/files.hpp"

namespace {

namespace rt = retape;
using namespace rt::testing;
using Bytes = std::vector<std::uint8_t>;

/// Checks that reading `path` throws a message with `culprit` and `cause` in it.
void check_refused(auto read, const std::string& path, const std::string& culprit,
                   const std::string& cause) {
  std::string message = "nothing was thrown";
  try {
    read(path, rt::data::IdxOptions{});
  } catch (const rt::Error& error) {
    message = error.what();
  }
  CAPTURE(message);
  CHECK(message.find(culprit) != std::string::npos);
  CHECK(message.find(cause) != std::string::npos);
}

void check_refused(const std::string& bytes, const std::string& cause) {
  const ScratchFolder folder;
  write_file(folder / "bad", bytes);
  check_refused(rt::data::read_idx, folder / "bad", folder / "bad", cause);
}

std::string gzipped(const std::string& bytes) {
  const ScratchFolder folder;
  write_gzip(folder / "packed", bytes);
  return read_file(folder / "packed");
}

const char* fashion_mnist() {
  for (const char* path : {"/usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz",
                           RETAPE_SOURCE_DIR "/data/fashion-mnist/t10k-images-idx3-ubyte.gz"}) {
    if (std::filesystem::exists(path)) return path;
  }
  return nullptr;
}

TEST_CASE("read_idx reads plain and gzipped files, whatever their names") {
  const ScratchFolder folder;
  Bytes values(3 * 700 * 1001);  // two chunks and a bit
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = i % 251;
  const std::string file = idx_header({3, 700, 1001}) + std::string(values.begin(), values.end());
  write_file(folder / "plain.gz", file);
  write_gzip(folder / "packed", file);
  for (const char* name : {"plain.gz", "packed"}) {
    const rt::data::IdxArray array = rt::data::read_idx(folder / name);
    CHECK(array.shape == rt::Shape{3, 700, 1001});
    CHECK(array.values == values);
  }
}

TEST_CASE("read_idx names the file and the cause when the header is wrong") {
  check_refused("", "not an IDX file");
  check_refused("label,pixel\n", "not an IDX file");
  check_refused({0, 0, 13, 1, 0, 0, 0, 0}, "element type is 13");
  check_refused({0, 0, 8, 0}, "0 axes");
  check_refused({0, 0, 8, 9}, "9 axes");
  check_refused(idx_header({2, 3}).substr(0, 10), "ends inside its header");
}

TEST_CASE("read_idx does not trust the sizes in the header") {
  constexpr rt::Index huge = 0xFFFFFFFF;
  check_refused(idx_header({2, 3}) + "abcde", "needs 6 bytes, but there are 5");
  check_refused(idx_header({2, 3}) + "abcdefg", "more data follows");
  check_refused(idx_header({huge}) + "abc", "but there are 3");
  check_refused(idx_header({huge, huge, huge}), "exceeds the limit");
  check_refused(idx_header({0, huge, huge, huge}), "exceeds the limit");
}

TEST_CASE("read_idx takes a file of exactly max_bytes, and no more") {
  const ScratchFolder folder;
  write_file(folder / "six", idx_header({2, 3}) + "abcdef");
  CHECK(rt::data::read_idx(folder / "six", {.max_bytes = 6}).values.size() == 6);
  CHECK_THROWS_AS(rt::data::read_idx(folder / "six", {.max_bytes = 5}), rt::Error);
}

TEST_CASE("read_idx notices a gzip stream that is cut anywhere, or has a wrong checksum") {
  std::string packed = gzipped(idx_header({2, 3}) + "abcdef");
  for (std::size_t length = 2; length < packed.size(); ++length) {
    CAPTURE(length);
    check_refused(packed.substr(0, length), "truncated");
  }
  packed[packed.size() - 8] ^= 1;
  check_refused(packed, "corrupt gzip data");
}

TEST_CASE("read_idx names a path that is missing or a folder") {
  const ScratchFolder folder;
  check_refused(rt::data::read_idx, folder / "absent", folder / "absent", "No such file");
  check_refused(rt::data::read_idx, folder / "", folder / "", "Is a directory");
}

TEST_CASE("find_idx_labels knows the usual names") {
  for (const auto& [images, labels] : {
           std::pair{"train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz"},
           {"t10k-images.idx3-ubyte", "t10k-labels.idx1-ubyte"},
           {"train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte"},
           {"train-images-idx4-ubyte", "train-labels-idx1-ubyte.gz"},
           {"my-images-test-images-idx3-ubyte", "my-images-test-labels-idx1-ubyte"},
       }) {
    const ScratchFolder folder;
    write_file(folder / labels, "");
    CHECK(rt::data::find_idx_labels(folder / images) == folder / labels);
  }
}

TEST_CASE("read_idx_images") {
  const ScratchFolder folder;
  const std::string images = folder / "a-images-idx3-ubyte";
  const std::string labels = folder / "a-labels-idx1-ubyte";
  write_file(images, idx_header({2, 1, 3}) + "abcdef");
  write_file(labels, idx_header({2}) + "\x07\xC8");

  SUBCASE("gives grey images one channel") {
    const rt::data::IdxImages set = rt::data::read_idx_images(images);
    CHECK(set.shape == rt::Shape{2, 1, 3, 1});
    CHECK(set.pixels == Bytes{'a', 'b', 'c', 'd', 'e', 'f'});
    CHECK(set.labels == Bytes{7, 200});
  }
  SUBCASE("keeps a fourth axis as the channels") {
    write_file(images, idx_header({2, 1, 1, 3}) + "abcdef");
    CHECK(rt::data::read_idx_images(images).shape == rt::Shape{2, 1, 1, 3});
  }
  SUBCASE("refuses the labels file in place of the images") {
    check_refused(rt::data::read_idx_images, labels, labels, "is not [count, height, width]");
  }
  SUBCASE("refuses an empty set") {
    write_file(images, idx_header({0, 28, 28}));
    check_refused(rt::data::read_idx_images, images, images, "no pixels");
  }
  SUBCASE("refuses the wrong number of labels") {
    write_file(labels, idx_header({3}) + "abc");
    check_refused(rt::data::read_idx_images, images, labels, "there are 2 images");
  }
  SUBCASE("says where it looked for the labels") {
    std::filesystem::remove(labels);
    check_refused(rt::data::read_idx_images, images, labels, "found no labels");
  }
  SUBCASE("says what the name must look like") {
    std::filesystem::rename(images, folder / "digits");
    check_refused(rt::data::read_idx_images, folder / "digits", "digits", "lacks \"images\"");
  }
}

TEST_CASE("Fashion-MNIST's test set has 1,000 images of each class" *
          doctest::skip(fashion_mnist() == nullptr)) {
  const rt::data::IdxImages set = rt::data::read_idx_images(fashion_mnist());
  CHECK(set.shape == rt::Shape{10000, 28, 28, 1});
  for (int label = 0; label < 10; ++label) CHECK(std::ranges::count(set.labels, label) == 1000);
}

}  // namespace
