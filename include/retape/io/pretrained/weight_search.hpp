// Which weights a Hugging Face folder has, and what to do about those that retape cannot read.
#pragma once

#include <fnmatch.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "retape/core/error.hpp"
#include "retape/data/json.hpp"
#include "retape/io/pretrained/peft_adapter.hpp"
#include "retape/io/pretrained/retape_only.hpp"
#include "retape/io/pretrained/shell_word.hpp"

namespace retape::detail {

class WeightSearch {
 public:
  using Paths = std::vector<std::filesystem::path>;

  WeightSearch(const std::filesystem::path& folder, std::string_view op)
      : folder_(folder), op_(op), where_(join(op, ": ", folder.string())) {
    std::error_code error;
    files_.assign(std::filesystem::directory_iterator(folder, error), {});
    require(!error, where_, error.message());
    std::ranges::sort(files_);
  }

  /// The safetensors file, or the index of shards, that transformers would load. transformers
  /// looks in the same order. Throws if the weights are in another form.
  std::optional<std::filesystem::path> readable() const {
    refuse_peft_adapter(folder_, op_);
    refuse_distributed_checkpoint();
    if (auto named = named_by_config()) return named;
    if (const Paths single = matching("model.safetensors"); !single.empty()) return single[0];
    if (const Paths index = matching("model.safetensors.index.json"); !index.empty()) {
      matching("model-*.safetensors");
      return index[0];
    }
    refuse_other_forms();
    return std::nullopt;
  }

 private:
  void refuse_lfs_pointer(const std::filesystem::path& file) const {
    constexpr std::string_view pointer = "version https://git-lfs";
    std::error_code ignored;
    std::string start(pointer.size(), '\0');
    if (std::filesystem::is_regular_file(file, ignored)) {
      std::ifstream(file, std::ios::binary).read(start.data(), std::ssize(start));
    }
    require(start != pointer, where_, file.filename().string(),
            " is a git-lfs pointer, not the weights; run `git lfs pull` in that folder");
  }

  /// The files that match. It throws if one of them is a git-lfs pointer.
  Paths matching(const char* glob) const {
    Paths found;
    for (const std::filesystem::path& file : files_) {
      if (fnmatch(glob, file.filename().c_str(), FNM_PERIOD) != 0) continue;
      refuse_lfs_pointer(file);
      found.push_back(file);
    }
    return found;
  }

  /// The file that "transformers_weights" in config.json names, if it has that key.
  std::optional<std::filesystem::path> named_by_config() const {
    if (matching("config.json").empty()) return std::nullopt;
    nlohmann::json config = data::read_json(folder_ / "config.json", op_);
    unmark_retape_only(config);
    const nlohmann::json& value = config["transformers_weights"];
    if (value.is_null()) return std::nullopt;
    const std::string name = value.is_string() ? value.get<std::string>() : "";
    const auto file = std::ranges::find(files_, folder_ / name);
    require(file != files_.end() &&
                (name.ends_with(".safetensors") || name.ends_with(".safetensors.index.json")),
            where_, "transformers_weights in config.json is ",
            value.dump(-1, ' ', true).substr(0, 80),
            ", but it must name a .safetensors or .safetensors.index.json file in that folder");
    refuse_lfs_pointer(*file);
    return *file;
  }

  /// transformers prefers these files to model.safetensors. Each holds one rank's slices.
  void refuse_distributed_checkpoint() const {
    const Paths files = matching("shard-[0-9]*-model-[0-9]*-of-[0-9]*.safetensors");
    if (files.empty()) return;
    fail(where_, "it has ", files[0].filename().string(),
         ", a part of a distributed checkpoint, which retape does not read; load the folder in "
         "transformers, and save it to a new one with save_pretrained");
  }

  void refuse_other_forms() const {
    for (const char* glob : {"pytorch_model.bin", "pytorch_model-*.bin"}) {
      if (const Paths files = matching(glob); !files.empty()) refuse_pickle(files);
    }
    if (const Paths files = matching("*.safetensors"); !files.empty()) {
      fail(where_, "it has ", files[0].filename().string(),
           ", but the weights must be in model.safetensors, or in shards that "
           "model.safetensors.index.json lists");
    }
    for (const char* glob : {"pytorch_model*.bin", "*.pt", "*.pth", "*.ckpt"}) {
      if (const Paths files = matching(glob); !files.empty()) refuse_pickle({files[0]});
    }
    if (!matching("tf_model*.h5").empty())
      refuse_framework("TensorFlow", "tensorflow tf-keras", "tf");
    if (!matching("flax_model*.msgpack").empty()) refuse_framework("Flax", "flax", "flax");
    for (const char* glob : {"*model*.bin", "*.ckpt.index", "*.onnx", "*.gguf", "*.h5", "*.ot"}) {
      if (const Paths files = matching(glob); !files.empty()) {
        fail(where_, "its only weights are in ", files[0].filename().string(),
             ", which retape cannot read; it needs the model as model.safetensors");
      }
    }
  }

  /// The suggested command clones each tensor, because safetensors refuses tied ones.
  [[noreturn]] void refuse_pickle(const Paths& files) const {
    std::string arguments = shell_word(folder_ / "model.safetensors");
    for (const std::filesystem::path& file : files) arguments += ' ' + shell_word(file);
    fail(where_, "its only weights are in ", files[0].filename().string(),
         ", a pickle, which retape does not read. With `pip install torch safetensors numpy`, "
         "this converts it:\n"
         "python -c \"import sys, torch, safetensors.torch as st; "
         "parts = [torch.load(f, 'cpu', weights_only=True) for f in sys.argv[2:]]; "
         "st.save_file({k: v.contiguous().clone() for p in parts "
         "for k, v in p.get('state_dict', p).items()}, sys.argv[1], {'format': 'pt'})\" ",
         arguments);
  }

  [[noreturn]] void refuse_framework(std::string_view name, std::string_view packages,
                                     std::string_view flag) const {
    fail(where_, "its only weights are for ", name,
         ". With `pip install transformers==4.46.3 torch ", packages,
         "`, this converts them:\n"
         "python -c \"import sys, transformers as t; d = sys.argv[1]; "
         "getattr(t, t.AutoConfig.from_pretrained(d).architectures[0]).from_pretrained(d, from_",
         flag, "=True).save_pretrained(d)\" ", shell_word(folder_));
  }

  std::filesystem::path folder_;
  std::string op_;
  std::string where_;
  Paths files_;
};

}  // namespace retape::detail
