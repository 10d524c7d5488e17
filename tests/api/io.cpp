#include <cstddef>
#include <filesystem>
#include <map>
#include <optional>
#include <ostream>
#include <span>
#include <string>

#include <retape/io/chrome_trace.hpp>
#include <retape/io/files.hpp>
#include <retape/io/hub.hpp>
#include <retape/io/hub_name.hpp>
#include <retape/io/memory_chart.hpp>
#include <retape/io/pretrained.hpp>
#include <retape/io/safetensors.hpp>
#include <retape/io/save_history.hpp>
#include <retape/io/tensorboard.hpp>
#include <retape/io/xml_text.hpp>
#include <retape/retape.hpp>

#include "pins.hpp"

namespace api::files {

namespace io = rt::io;
namespace models = rt::models;
using Path = std::filesystem::path;

static_assert(std::derived_from<io::DamagedSave, rt::Error>);

void safetensors(const Path& path, const Tensor& x, const Ids& ids) {
  const io::NamedTensor named("x", x);
  are<std::string>(named.name());
  io::save_safetensors(path, {named, {"ids", ids}});
  io::save_safetensors(path, {named}, {{"format", "pt"}});

  const io::Safetensors file(path);
  are<Path>(file.path());
  are<std::map<std::string, io::StoredTensor>>(file.tensors());
  are<std::map<std::string, std::string>>(file.metadata());
  are<Tensor>(file.read<float>("x"), file.read<float, rt::Cpu>("x"));
  const io::StoredTensor& stored = file.tensors().at("x");
  are<std::string>(stored.dtype);
  are<rt::Shape>(stored.shape);
  are<std::span<const std::byte>>(stored.bytes);
}

void configs(const Path& folder) {
  are<models::BertConfig>(io::read_bert_config(folder));
  are<models::VitConfig>(io::read_vit_config(folder));
  are<models::VitDetConfig>(io::read_vitdet_config(folder));
  are<models::ClipConfig>(io::read_clip_config(folder));
  are<models::OptConfig>(io::read_opt_config(folder));
  are<models::Blip2Config>(io::read_blip2_config(folder));
}

void pretrained(models::Bert<float>& model, rt::nn::Linear<float>& own, const Path& folder,
                std::ostream& out) {
  are<bool>(io::has_weights(folder));
  const io::LoadReport report = io::load_pretrained(model, folder);
  are<io::LoadReport>(
      io::load_pretrained(own, folder, io::LoadPretrainedOptions{.may_be_new = {"bias"}}));
  are<std::vector<std::string>>(report.missing, report.unexpected);
  are<std::vector<io::MisshapenTensor>>(report.misshapen);
  const io::MisshapenTensor misshapen{.name = "bias", .in_file = {2}, .in_model = {3}};
  are<bool>(report.empty(), misshapen == report.misshapen.at(0));
  out << report;

  io::save_pretrained(model, folder);
  io::save_pretrained(own, folder, io::SavePretrainedOptions{.originals = folder});
}

struct OwnConfig {
  Index size = 1;
  std::optional<Index> optional_size;
  std::vector<Index> sizes;
  rt::Size2d sides = 1;
  double number = 0;
  std::optional<double> optional_number;
  bool flag = false;
  std::string text;
  rt::nn::Activation activation{};
  std::vector<std::string> labels;

  friend void config_fields(const io::ConfigFields& fields, OwnConfig& config) {
    are<bool>(fields.reading(), fields.writing(), fields.is_set("a"), fields.holds("a", 1));
    are<std::string>(fields.architecture(), fields.where(), fields.json_text());
    are<io::ConfigFields>(fields.section("a"));
    static_assert(std::same_as<decltype(fields.json()), nlohmann::json&>);
    fields.size("a", config.size, 0, io::ConfigFields::max_layers);
    fields.size("a", config.optional_size);
    fields.sizes("a", config.sizes);
    fields.sides("a", config.sides);
    fields.square("a", config.size);
    fields.number("a", config.number, -1, 1);
    fields.fraction("a", config.number);
    fields.fraction("a", config.optional_number);
    fields.flag("a", config.flag);
    fields.text("a", config.text);
    fields.choice("a", config.flag, {{"no", false}, {"yes", true}});
    fields.activation("a", config.activation);
    fields.labels(config.size, config.labels);
    fields.classifier_labels(config.size, config.labels);
    fields.expect("a", nullptr);
    fields.constant("a", "b");
    fields.limit_weights(1e9);
    fields.erase({"a", "b"});
    fields.refuse_in_transformers("a reason");
    fields.refuse("a", "b");
  }
};

void own_format(const Path& folder, const models::Bert<float>& model, rt::nn::Linear<float>& own) {
  static_assert(io::PretrainedConfig<OwnConfig> && io::PretrainedConfig<models::BertConfig>);
  const auto config = io::read_config<OwnConfig>(folder);
  const io::StoredNames names{.prefixes = {"a."},
                              .submodels = {"b."},
                              .respellings = {io::Respelling{.in_model = "a", .in_file = "b"}},
                              .joined = {io::JoinedTensors{.in_model = "a", .in_file = {"b"}}},
                              .transposed = {"*"},
                              .resized = {io::ResizedTensors{.pattern = "*", .resize = nullptr}},
                              .ignored = {"*"},
                              .tied = {"*"},
                              .duplicated = {{"a", "b"}},
                              .side_files = {io::SideFile{.pattern = "*", .file_name = "a"}}};
  const io::PretrainedFormat format{.config = {config, "Own"}, .names = names};
  are<bool>(format.config.defined());
  format.config.read_back(folder, "op");
  are<std::string>(format.config.text("float32"));
  are<io::PretrainedFormat>(pretrained_format(model));
  are<std::optional<io::Safetensors>>(io::open_weights(folder), io::open_weights(folder, "op"));
  io::load_pretrained(own, folder, {.skip = {"bias"}});

  static_assert(rt::nn::LayerStack{.blocks = "blocks", .stem = {"table"}}.stem[0] == "table");
  are<int>(rt::nn::parameters(own)[0].depth());
  own.weight = rt::Parameter<float>::zeros({2, 2});
  rt::nn::init::embedding_(own.weight, 0.02, 1);
  are<Index>(models::ClipTextConfig::legacy_eos_token_id);

  io::write_file(folder / "a", "bytes");
  are<std::string>(io::read_file(folder / "a"), io::read_file(folder / "a", "op"),
                   io::xml_text("<"));
}

void saves(const Path& folder, const rt::ParameterList& list, rt::optim::AdamW& optimizer,
           rt::optim::GradScaler& scaler, rt::dist::DataParallel& parallel,
           rt::Generator& generator) {
  const io::TrainingState state{.parameters = list,
                                .optimizers = {&optimizer},
                                .scaler = &scaler,
                                .parallel = &parallel,
                                .generators = {&generator}};
  io::save_state(folder, {.parameters = list}, 1);
  io::save_state(folder, state, 1, {{"epoch", 2}});

  const io::SavedState saved(folder);
  are<Path>(saved.folder());
  are<Index>(saved.step());
  are<nlohmann::json>(saved.notes());
  saved.restore(state);

  const io::SaveHistory history(folder);
  const io::SaveHistoryOptions options{.warn = [](const std::string& /*message*/) {}};
  are<io::SaveHistory>(io::SaveHistory(folder, parallel.world()),
                       io::SaveHistory(folder, parallel.world(), options));
  are<Path>(history.save(state, 1), history.save(state, 1, {{"epoch", 2}}));
  are<std::optional<io::SavedState>>(history.latest());
  are<std::optional<Path>>(history.set_aside_after(1));
  history.prune(1, 2);
  history.remove(1);
}

void adapters(const Path& path) {
  rt::models::LlamaForCausalLM<float> model(io::read_llama_config(path));
  are<rt::models::Gpt2Config>(io::read_gpt2_config(path));
  const rt::ParameterList loaded = io::load_adapter(model, path);
  io::save_adapter(model, path, {.base_model = "a", .whole = loaded, .metadata = {{"a", "b"}}});
  const io::BaseWeights base(loaded, std::to_string(io::Safetensors(path).checksum()), "a");
  io::save_state(path, {.parameters = loaded, .base = &base}, 1);
}

void reports(const Path& path, const rt::Trace& trace, const rt::MemoryReport& report,
             const rt::dist::World& world) {
  io::write_chrome_trace(path, trace, world);
  io::write_memory_chart(path, report);

  io::TensorBoardWriter writer(path);
  are<io::TensorBoardWriter>(io::TensorBoardWriter(path, {.purge_step = 1}));
  static_assert(!io::TensorBoardOptions{}.purge_step);
  static_assert(std::move_constructible<io::TensorBoardWriter>);
  writer.add_scalar("loss", 0.5, 1);
  writer.flush();
  are<Path>(writer.path());
}

void hub(const std::string& name) {
  are<bool>(io::is_hub_name(name));
  are<Path>(io::hub_folder(name));
  are<Path>(io::hub_folder(name, {.revision = "v1", .offline = true, .progress = false}, "op"));
}

}  // namespace api::files
