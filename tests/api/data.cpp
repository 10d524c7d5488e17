#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include <retape/data/box_ap.hpp>
#include <retape/data/brace_pattern.hpp>
#include <retape/data/coco.hpp>
#include <retape/data/file_names.hpp>
#include <retape/data/idx.hpp>
#include <retape/data/image.hpp>
#include <retape/data/image_folder.hpp>
#include <retape/data/image_processor.hpp>
#include <retape/data/image_processor_config.hpp>
#include <retape/data/json.hpp>
#include <retape/data/loader.hpp>
#include <retape/data/masking.hpp>
#include <retape/data/number.hpp>
#include <retape/data/padding.hpp>
#include <retape/data/sample_random.hpp>
#include <retape/data/table.hpp>
#include <retape/data/text_file.hpp>
#include <retape/data/tokenizer.hpp>
#include <retape/data/tokenizer_files.hpp>
#include <retape/data/voc.hpp>
#include <retape/data/web_dataset.hpp>

#include "pins.hpp"

namespace api::readers {

namespace data = rt::data;
using Path = std::filesystem::path;
using Bytes = std::vector<std::uint8_t>;
using Strings = std::vector<std::string>;

void loading() {
  const auto make = [](Index k) { return Indices{k}; };
  data::Loader<Indices> loader(0, 9, make);
  const data::Loader<Indices> with_options(0, 9, make, {.workers = 2, .prefetch = 4});
  static_assert(data::LoaderOptions{}.workers == 1 && data::LoaderOptions{}.prefetch == 2);
  are<bool>(loader.done());
  are<Indices>(loader.next());

  data::SampleRandom random(1, 2, 3);
  are<double>(random.uniform(), random.uniform(-1, 1));
  are<Index>(random.below(9));
}

void texts(const Path& path, const data::MissingColumn& missing) {
  are<Strings>(data::read_lines(path), data::read_lines(path, {.max_bytes = 9}));
  are<std::optional<double>>(data::parse_number("80%"));

  using data::Quoting;
  are<Quoting>(Quoting::automatic, Quoting::quoted, Quoting::literal);
  const data::Table table = data::read_table(path, {"text"});
  are<data::Table>(data::read_table(path, {"text"}, {.quoting = Quoting::quoted, .max_bytes = 9}));
  static_assert(data::TableOptions{}.quoting == Quoting::automatic);
  static_assert(data::TableOptions{}.max_bytes == Index{4} << 30);
  static_assert(data::TextOptions{}.max_bytes == Index{4} << 30);
  are<std::vector<Strings>>(table.columns);
  are<Indices>(table.lines);
  are<Index>(table.size());

  static_assert(std::derived_from<data::MissingColumn, rt::Error>);
  are<std::string>(missing.column);
}

void tokenizers(const Path& path, const Indices& ids) {
  const data::Tokenizer tokenizer(path);
  const data::EncodeOptions options{.max_length = 9, .add_special_tokens = false};
  static_assert(!data::EncodeOptions{}.max_length && data::EncodeOptions{}.add_special_tokens);
  const data::Encoding encoding = tokenizer.encode("a");
  are<data::Encoding>(tokenizer.encode("a", options), tokenizer.encode_pair("a", "b"),
                      tokenizer.encode_pair("a", "b", options), tokenizer.add_special_tokens(ids));
  are<Indices>(encoding.ids, encoding.type_ids);
  are<Index>(encoding.truncated, tokenizer.num_special_tokens(), tokenizer.num_special_tokens(true),
             tokenizer.vocab_size());
  are<std::string>(tokenizer.decode(ids), tokenizer.decode(ids, false));
  are<std::optional<Index>>(tokenizer.token_to_id("a"), tokenizer.pad_id(), tokenizer.mask_id(),
                            tokenizer.unk_id(), tokenizer.bos_id(), tokenizer.eos_id());
  are<std::optional<std::string>>(tokenizer.id_to_token(0));
  are<bool>(tokenizer.is_special(0));
}

void small_helpers(const Path& path, const data::Image& image) {
  are<std::string_view>(data::trim(" a "));
  are<bool>(data::is_blank(" "), data::has_extension(path, {".json", ".jsonl"}));
  are<std::optional<Index>>(data::parse_index("12"));
  are<nlohmann::json>(data::read_json(path), data::read_json(path, "op"), data::parse_json("1"),
                      data::parse_json("1", "op", "where"));
  are<data::Image>(data::resize(image, {8, 9}),
                   data::resize(image, {8, 9}, data::Resample::bicubic));
  are<std::string>(data::jpeg_data_url(image));
  are<data::ImageProcessor>(data::default_image_processor("CLIP"));
}

void tokenizer_files(const Path& path) {
  data::TokenizerFiles files(path);
  files.set_section("normalizer", nlohmann::json());
  files.start_texts_with(0);
  files.require_right_padding(true);
  are<data::Tokenizer>(files.tokenizer());
  are<Index>(files.max_length(512));
  are<bool>(files.gives("token_type_ids"), files.is_new_token(0), data::is_earlier_export(path));
  are<std::string>(files.source_of(0));
  are<std::vector<nlohmann::json>>(files.normalizers());
  are<std::map<std::string, std::string>>(files.exported(),
                                          files.exported({.model_input_names = {"input_ids"},
                                                          .pad_id = 0,
                                                          .model_max_length = 9,
                                                          .pad_on_the_right = true}));
}

void token_batches(const std::vector<Indices>& rows, const std::vector<bool>& is_special,
                   data::SampleRandom& random) {
  const data::TokenMasker masker(0, is_special);
  are<data::TokenMasker>(
      data::TokenMasker(0, is_special, {.probability = 0.3, .mask_share = 1, .random_share = 0}));
  constexpr data::MaskingOptions d{};
  static_assert(d.probability == 0.15 && d.mask_share == 0.8 && d.random_share == 0.1);
  const data::MaskedTokens masked = masker(rows[0], random);

  const data::PaddedRows padded = data::pad_rows(rows, 0);
  are<Indices>(masked.ids, masked.positions, masked.targets, padded.values);
  are<Index>(padded.rows, padded.length);
  are<Bytes>(padded.is_padding);
  are<bool>(padded.has_padding);
}

void images(const Path& path, std::span<const std::byte> bytes) {
  const data::Image image{.height = 1, .width = 1, .channels = 1, .pixels = {0}};
  const data::ImageOptions options{.channels = 1, .max_pixels = 9};
  static_assert(data::ImageOptions{}.channels == 3 && data::ImageOptions{}.max_pixels == 1 << 28);
  are<data::Image>(data::read_image(path), data::read_image(path, options),
                   data::decode_image(bytes, "name"), data::decode_image(bytes, "name", options));
  are<bool>(image == data::Image{});
  static_assert(data::ImageOptions{}.apply_exif_orientation);
  const data::ImageHeader header = data::read_image_header(path);
  are<rt::Size2d>(header.size, header.upright_size());
  are<int>(header.orientation);

  const data::ImageFolder folder = data::read_image_folder(path);
  are<Strings>(folder.classes);
  are<std::vector<Path>>(folder.files);
  are<Indices>(folder.labels);
  are<Index>(folder.ignored);

  const data::IdxArray array = data::read_idx(path);
  const data::IdxImages digits = data::read_idx_images(path);
  are<Path>(data::find_idx_labels(path));
  are<data::IdxArray>(data::read_idx(path, {.max_bytes = 9}));
  are<data::IdxImages>(data::read_idx_images(path, {.max_bytes = 9}));
  static_assert(data::IdxOptions{}.max_bytes == Index{4} << 30);
  are<rt::Shape>(array.shape, digits.shape);
  are<Bytes>(image.pixels, array.values, digits.pixels, digits.labels);
}

void processing(const Path& folder, const data::Image& image, data::SampleRandom& random,
                std::span<float> chw) {
  using Range = std::array<double, 2>;
  const data::Augmentation augmentation{.random_crop = false,
                                        .crop_scale = {0.5, 1},
                                        .crop_ratio = {1, 1},
                                        .flip_probability = 0,
                                        .brightness = 0.1,
                                        .contrast = 0.1,
                                        .saturation = 0.1,
                                        .erase_probability = 0.1,
                                        .erase_scale = {0.1, 0.2},
                                        .erase_ratio = {1, 1}};
  augmentation.validate();
  constexpr data::Augmentation a{};
  static_assert(a.random_crop && a.crop_scale == Range{0.08, 1} &&
                a.crop_ratio == Range{3.0 / 4, 4.0 / 3} && a.flip_probability == 0.5 &&
                a.brightness == 0 && a.contrast == 0 && a.saturation == 0 &&
                a.erase_probability == 0 && a.erase_scale == Range{0.02, 0.33} &&
                a.erase_ratio == Range{0.3, 3.3});

  static_assert(static_cast<int>(data::Resample::bilinear) == 2);
  static_assert(static_cast<int>(data::Resample::bicubic) == 3);
  data::ImageProcessor processor{.image_processor_type = "CLIPImageProcessor",
                                 .do_resize = true,
                                 .size = {.height = 0, .width = 0, .shortest_edge = 9},
                                 .resample = data::Resample::bicubic,
                                 .do_center_crop = true,
                                 .crop_size = {9, 9},
                                 .do_rescale = true,
                                 .rescale_factor = 0.5,
                                 .do_normalize = true,
                                 .image_mean = {0.5},
                                 .image_std = {0.5}};
  static_assert(skip_strings || [] {
    const data::ImageProcessor d;
    return d.do_resize && d.size == data::TargetSize{224, 224} &&
           d.resample == data::Resample::bilinear && !d.do_center_crop && d.crop_size == d.size &&
           d.do_rescale && d.rescale_factor == 1.0 / 255 && d.do_normalize &&
           d.image_mean[0] == 0.5 && d.image_std[0] == 0.5;
  }());
  processor.set_output_size({8, 8});
  processor.set_channels(1);
  processor.validate();
  processor.validate("where");
  are<Index>(processor.height(), processor.width());
  are<bool>(processor == data::ImageProcessor{}, processor.size == data::TargetSize{});
  are<data::ImageProcessor>(data::read_image_processor(folder));
  are<bool>(data::has_image_processor(folder));
  are<std::string>(data::to_json(processor));

  const data::Placement placement = processor.prepare(image, chw);
  are<data::Placement>(processor.prepare(image, augmentation, random, chw));
  are<rt::Box>(placement.region, placement(rt::Box{}));
  are<rt::Size2d>(placement.output);
  are<bool>(placement.mirrored);
}

void annotations(const Path& path, const std::vector<std::vector<rt::LabeledBox>>& objects,
                 const std::vector<std::vector<rt::Detection>>& detections) {
  static_assert(std::same_as<data::AnnotationId, std::variant<Index, std::string>>);
  const data::AnnotationOptions options{.image_folder = path};
  const data::Annotations set = data::read_coco(path);
  are<data::Annotations>(data::read_coco(path, options), data::read_voc(path),
                         data::read_voc(path, options));
  const data::AnnotatedImage& image = set.images.at(0);
  are<data::AnnotationId>(image.id, set.class_ids.at(0));
  are<Path>(image.file);
  are<std::optional<rt::Size2d>>(image.size);
  are<std::vector<rt::LabeledBox>>(image.objects);
  are<std::vector<rt::LabeledBox>>(image.empty_objects);
  are<Strings>(image.captions, set.classes);
  are<Index>(set.empty_boxes, set.blank_captions);

  const data::BoxAp ap = data::box_ap(objects, detections);
  are<double>(ap.ap, ap.ap50, ap.ap75, ap.ap_small, ap.ap_medium, ap.ap_large);
}

void shards(const Indices& places, const data::ShardSample& sample) {
  const Strings names = data::expand_braces("{0..9}.tar");
  const data::ShardField field{.extensions = {"txt"}, .is_text = true, .required = false};
  static_assert(!data::ShardField{}.is_text && data::ShardField{}.required);
  const data::WebDatasetOptions options{.shuffle = false,
                                        .shuffle_buffer = 9,
                                        .seed = 1,
                                        .check_texts = [](const data::ShardSample& /*each*/) {}};
  const data::WebDataset set(names, {field});
  const data::WebDataset with_options(names, {field}, options);
  static_assert(std::same_as<data::WebDataset::Samples,
                             std::vector<std::shared_ptr<const data::ShardSample>>>);
  are<data::WebDataset::Samples>(set.read(0, places));
  are<data::Skipped>(set.skipped().at(0), set.strays());
  are<std::uint32_t>(set.checksum());
  are<Index>(set.size(), set.strays().count);
  are<std::string>(sample.shard, sample.key, set.strays().example);
  are<Strings>(sample.fields);
  static_assert(!data::ShardField{}.split_lines);
  are<data::Skipped>(set.multiline().at(0));
  are<Index>(sample.line);
}

}  // namespace api::readers
