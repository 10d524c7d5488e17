#include <cstddef>
#include <filesystem>
#include <map>
#include <optional>
#include <ostream>
#include <span>
#include <string>

#include <retape/io/chrome_trace.hpp>
#include <retape/io/memory_chart.hpp>
#include <retape/io/pretrained.hpp>
#include <retape/io/safetensors.hpp>
#include <retape/io/safetensors/writer.hpp>
#include <retape/io/save_history.hpp>
#include <retape/io/tensorboard.hpp>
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

}  // namespace api::files
