// Decodes an image with libvips into the pixels that Pillow gives.
#pragma once

#include <vips/vips.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <span>
#include <string_view>

#include "retape/core/error.hpp"
#include "retape/core/shape.hpp"
#include "retape/core/size2d.hpp"
#include "retape/data/image/orientation.hpp"
#include "retape/data/image/tiff_tags.hpp"
#include "retape/data/image/types.hpp"
#include "retape/data/pixels/image.hpp"

namespace retape::detail {

inline constexpr std::uintmax_t max_image_file_bytes = std::uintmax_t{2} << 30U;

/// Thrown when a call of libvips fails. The cause is in libvips' error buffer.
struct VipsFailure {};

template <class T>
using VipsPointer = std::unique_ptr<T, void (*)(void*)>;

template <class T>
VipsPointer<T> own_vips(T* object) {
  if (object == nullptr) throw VipsFailure{};
  return {object, &g_object_unref};
}

/// Runs a libvips operation from one image to another.
template <class Operation, class... Arguments>
VipsPointer<VipsImage> apply_vips(Operation operation, VipsImage* input, Arguments... arguments) {
  VipsImage* output = nullptr;
  if (operation(input, &output, arguments..., nullptr) != 0) throw VipsFailure{};
  return own_vips(output);
}

inline bool configure_vips() {
  g_log_set_handler(
      "VIPS", G_LOG_LEVEL_WARNING, [](const char*, GLogLevelFlags, const char*, void*) {}, nullptr);
  if (VIPS_INIT("retape") != 0) fail("read_image", "libvips cannot start: ", vips_error_buffer());
  vips_cache_set_max(0);
  vips_concurrency_set(1);
  vips_block_untrusted_set(TRUE);
  // Data sets come as PPM and BMP too. ImageDecoder lets nothing else reach these loaders.
  vips_operation_block_set("VipsForeignLoadPpm", FALSE);
  vips_operation_block_set("VipsForeignLoadMagick", FALSE);
  return true;
}

inline void start_vips() { [[maybe_unused]] static const bool started = configure_vips(); }

class ImageDecoder {
 public:
  ImageDecoder(std::span<const std::byte> bytes, std::string_view op, std::string_view name,
               const data::ImageOptions& options)
      : bytes_(reinterpret_cast<const char*>(bytes.data()), bytes.size()),
        op_(op),
        name_(name),
        options_(options) {}

  data::Image decode() const {
    require(options_.channels == 1 || options_.channels == 3, op_,
            "channels must be 1 or 3, but it is ", options_.channels);
    return with_vips(&ImageDecoder::read_pixels);
  }

  data::ImageHeader header() const { return with_vips(&ImageDecoder::read_header); }

 private:
  /// What the bands of a pixel are, if they are not plain RGB or grey.
  struct Bands {
    bool cmyk;
    bool alpha;
  };

  template <class Result>
  Result with_vips(Result (ImageDecoder::*attempt)() const) const {
    require(!bytes_.empty(), op_, name_, ": the file is empty");
    start_vips();

    // All threads write to one error buffer, so a decode that fails is run again alone to learn its
    // cause. Holding `queue` keeps new decodes from starving that second run.
    static std::mutex queue;
    static std::shared_mutex decoding;
    try {
      std::unique_lock turn(queue);
      const std::shared_lock together(decoding);
      turn.unlock();
      return (this->*attempt)();
    } catch (const VipsFailure&) {
      const std::lock_guard turn(queue);
      const std::lock_guard alone(decoding);
      return attempt_or_explain(attempt);
    }
  }

  template <class Result>
  Result attempt_or_explain(Result (ImageDecoder::*attempt)() const) const {
    vips_error_clear();
    try {
      return (this->*attempt)();
    } catch (const VipsFailure&) {
      const std::string_view log = vips_error_buffer();
      const std::string_view cause = log.substr(0, log.find('\n'));
      fail(op_, name_, ": the image is truncated or corrupt", cause.empty() ? "" : ": ", cause);
    }
  }

  data::ImageHeader read_header() const {
    const VipsPointer<VipsImage> file = open();
    return {{file->Ysize, file->Xsize}, ImageOrientation::of(file.get(), bytes_)};
  }

  data::Image read_pixels() const {
    const VipsPointer<VipsImage> file = open();
    const int orientation =
        options_.apply_exif_orientation ? ImageOrientation::of(file.get(), bytes_) : 1;
    const bool cmyk = is_cmyk(file.get());
    const VipsPointer<VipsImage> eight_bits =
        cmyk ? apply_vips(vips_cast, file.get(), VIPS_FORMAT_UCHAR, "shift", TRUE)
             : apply_vips(vips_colourspace, file.get(), VIPS_INTERPRETATION_sRGB);
    require(eight_bits->BandFmt == VIPS_FORMAT_UCHAR && eight_bits->Bands >= 3, op_, name_,
            ": its colours cannot be converted to 8-bit RGB");
    const bool alpha = eight_bits->Bands > (cmyk ? 4 : 3) && extra_band_is_alpha();
    data::Image image = render(eight_bits.get(), {.cmyk = cmyk, .alpha = alpha});
    if (orientation == 1) return image;

    // A file is read from top to bottom, so turning has to wait until it is in memory.
    const VipsPointer<VipsImage> stored =
        own_vips(vips_image_new_from_memory(image.pixels.data(), image.pixels.size(), file->Xsize,
                                            file->Ysize, image.channels, VIPS_FORMAT_UCHAR));
    vips_image_set_int(stored.get(), VIPS_META_ORIENTATION, orientation);
    return render(apply_vips(vips_autorot, stored.get()).get(), {});
  }

  /// Reads the header. The content decides the format; libvips never sees the name.
  VipsPointer<VipsImage> open() const {
    const VipsPointer<VipsSource> source =
        own_vips(vips_source_new_from_memory(bytes_.data(), bytes_.size()));
    const char* found = vips_foreign_find_load_source(source.get());
    const std::string_view loader = found == nullptr ? "" : found;
    const bool bmp = bytes_.starts_with("BM");
    // The loader of PPM does not notice when the format's text or 1-bit variants break off.
    require(bmp || bytes_.starts_with("P5") || bytes_.starts_with("P6") ||
                (found != nullptr && is_trusted(found)),
            op_, name_,
            ": not a JPEG, PNG, WebP, GIF, TIFF, BMP, HEIC, AVIF, or binary PGM or PPM image");
    if (bmp) {
      // ImageMagick decodes as it opens. OS/2's 12-byte header has 16-bit sizes.
      const int size = field(14, 4) == 12 ? 2 : 4;
      check_size(std::abs(field(18 + size, size)), std::abs(field(18, size)));
    }
    if (loader.starts_with("VipsForeignLoadTiff")) check_tiff_colours();
    // JPEG's warnings are mostly harmless, but a GIF that breaks off gives no more than a warning.
    const VipsFailOn fail_on =
        loader.starts_with("VipsForeignLoadNsgif") ? VIPS_FAIL_ON_WARNING : VIPS_FAIL_ON_ERROR;
    VipsPointer<VipsImage> file = own_vips(vips_image_new_from_source(
        source.get(), "", "access", VIPS_ACCESS_SEQUENTIAL, "fail_on", fail_on, nullptr));
    check_size(file->Ysize, file->Xsize);
    check_samples(file.get());
    return file;
  }

  void check_samples(VipsImage* file) const {
    require(file->BandFmt == VIPS_FORMAT_UCHAR || file->BandFmt == VIPS_FORMAT_USHORT, op_, name_,
            ": its samples are of type ", vips_enum_nick(VIPS_TYPE_BAND_FORMAT, file->BandFmt),
            ", whose range is unknown; save it with 8 or 16 unsigned bits");
    if (vips_image_get_typeof(file, "ppm-max-value") != 0) {
      double white = 0;
      vips_image_get_double(file, "ppm-max-value", &white);
      require(white == 255 || white == 65535, op_, name_, ": its white is ", white,
              ", but libvips scales only 255 and 65535 correctly");
    }
    require(file->Bands <= (is_cmyk(file) ? 5 : 4), op_, name_, ": it has ", file->Bands,
            " channels, so it is not grey, RGB or CMYK");
  }

  /// libvips hands over the samples of any colour space that it does not know as if they were RGB.
  void check_tiff_colours() const {
    enum : std::uint8_t { black_is_zero = 1, rgb = 2, palette = 3, inks = 5, ycbcr = 6, lab = 8 };
    constexpr std::uint64_t jpeg = 7;
    const TiffTags tags(bytes_);
    const std::uint64_t space = tags[TiffTag::photometric].value_or(black_is_zero);
    const std::uint64_t samples = tags[TiffTag::samples_per_pixel].value_or(1);
    const auto expect = [&](bool readable, const auto&... kind) {
      require(readable, op_, name_, ": it is a TIFF in ", kind..., "; save it as RGB or grey");
    };
    const bool interleaved = tags[TiffTag::planar_configuration].value_or(1) == 1;
    expect(interleaved || samples != 2, "two separate planes, whose rows libvips mixes up");
    if (space <= black_is_zero) {
      expect(samples == 1 || (samples == 2 && extra_band_is_alpha()), samples,
             " bands that are not colours");
    } else if (space == inks) {
      expect(samples >= 4 && tags[TiffTag::ink_set].value_or(1) == 1, "inks other than CMYK");
    } else if (space == ycbcr) {
      expect(tags[TiffTag::compression] == jpeg && interleaved,
             "YCbCr, which is read only as interleaved JPEG");
    } else {
      expect(space != lab, "CIELAB");
      expect(space == rgb || space == palette, "PhotometricInterpretation ", space);
    }
  }

  /// Whether the band after the colours is alpha. In a TIFF it may be something else, such as
  /// infrared, and in a BMP without masks it is padding.
  bool extra_band_is_alpha() const {
    if (bytes_.starts_with("BM")) return field(30, 4) != 0;
    return TiffTags(bytes_)[TiffTag::extra_samples] != 0U;
  }

  static bool is_cmyk(VipsImage* file) {
    return vips_image_guess_interpretation(file) == VIPS_INTERPRETATION_CMYK;
  }

  static bool is_trusted(const char* loader) {
    const auto* type =
        static_cast<VipsOperationClass*>(g_type_class_peek(g_type_from_name(loader)));
    return (type->flags & VIPS_OPERATION_UNTRUSTED) == 0;
  }

  /// Returns a little-endian number of the file, or 0 past its end.
  Index field(std::size_t offset, std::size_t size) const {
    return static_cast<std::int32_t>(number_at(bytes_, offset, size, false));
  }

  void check_size(Index height, Index width) const {
    require(std::max(height, width) <= max_image_side && height * width <= options_.max_pixels, op_,
            name_, ": its ", width, "x", height, " pixels exceed the limit of ",
            options_.max_pixels, " in all or ", max_image_side, " a side");
  }

  /// Computes the pixels strip by strip on this thread. libvips' own sinks would hand the strips to
  /// its thread pool.
  data::Image render(VipsImage* source, Bands meaning) const {
    constexpr int strip_height = 16;
    data::Image image{source->Ysize, source->Xsize, options_.channels, {}};
    image.pixels.reserve(image.height * image.width * image.channels);
    const VipsPointer<VipsRegion> region = own_vips(vips_region_new(source));
    for (int top = 0; top < source->Ysize; top += strip_height) {
      const VipsRect strip{0, top, source->Xsize, std::min(strip_height, source->Ysize - top)};
      if (vips_region_prepare(region.get(), &strip) != 0) throw VipsFailure{};
      for (int y = top; y < top + strip.height; ++y) {
        append_row(VIPS_REGION_ADDR(region.get(), 0, y), source->Bands, meaning, image);
      }
    }
    return image;
  }

  /// Ink, alpha and grey follow Pillow and transformers, so that an exported model sees the pixels
  /// it was trained on. libvips would go through a printer's profile, and take grey in linear
  /// light.
  static void append_row(const std::uint8_t* row, int bands, Bands meaning, data::Image& image) {
    if (bands == image.channels) {
      image.pixels.insert(image.pixels.end(), row, row + image.width * bands);
      return;
    }
    const auto times = [](int a, int b) { return (a * b + 127) / 255; };
    const auto [cmyk, alpha] = meaning;
    const int colours = cmyk ? 4 : 3;
    for (const std::uint8_t* pixel = row; pixel != row + image.width * bands; pixel += bands) {
      std::array<std::uint8_t, 3> rgb{};
      for (int c = 0; c < 3; ++c) {
        const int opaque = cmyk ? times(255 - pixel[c], 255 - pixel[3]) : pixel[c];
        rgb[c] = alpha ? 255 - times(255 - opaque, pixel[colours]) : opaque;
      }
      if (image.channels == 1) rgb[0] = luma(rgb[0], rgb[1], rgb[2]);
      for (int c = 0; c < image.channels; ++c) image.pixels.push_back(rgb[c]);
    }
  }

  std::string_view bytes_;
  std::string_view op_;
  std::string_view name_;
  data::ImageOptions options_;
};

}  // namespace retape::detail
