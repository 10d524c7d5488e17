// The errors for a folder that holds a PEFT adapter.
#pragma once

#include <filesystem>
#include <string_view>
#include <system_error>

#include "retape/core/error.hpp"
#include "retape/io/pretrained/shell_word.hpp"

namespace retape::detail {

inline bool has_peft_adapter(const std::filesystem::path& folder) {
  std::error_code ignored;
  return std::filesystem::exists(folder / "adapter_config.json", ignored);
}

inline void refuse_to_save_under_adapter(const std::filesystem::path& folder) {
  require(!has_peft_adapter(folder), "save_pretrained", folder.string(),
          ": it has a PEFT adapter, adapter_config.json, which transformers would apply to the "
          "saved weights; save to another folder");
}

/// transformers applies the adapter that adapter_config.json describes, so the folder's own weights
/// are not its model.
inline void refuse_peft_adapter(const std::filesystem::path& folder, std::string_view op) {
  if (!has_peft_adapter(folder)) return;
  // The deep copy detaches the weights from the mapped file that save_pretrained then replaces.
  fail(op, folder.string(),
       ": it has a PEFT adapter, adapter_config.json, which transformers applies and retape does "
       "not. With `pip install torch transformers peft`, this merges it into a new folder:\n",
       R"py(python -c "import copy, os, shutil, sys, peft, transformers as t
d, new = sys.argv[1:]
shutil.copytree(d, new, ignore=shutil.ignore_patterns('adapter_*'), copy_function=shutil.copyfile)
a = peft.PeftConfig.from_pretrained(d)
base = new if os.path.exists(new + '/config.json') else a.base_model_name_or_path
kind = 'AutoModelForSequenceClassification' if a.task_type == 'SEQ_CLS' else None
kind = kind or (a.auto_mapping or {}).get('base_model_class')
kind = kind or t.AutoConfig.from_pretrained(base).architectures[0]
model = peft.PeftModel.from_pretrained(getattr(t, kind).from_pretrained(base), d)
copy.deepcopy(model.merge_and_unload()).save_pretrained(new)" )py",
       shell_word(folder), " merged");
}

}  // namespace retape::detail
