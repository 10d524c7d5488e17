#pragma once

#include "retape/io/pretrained/adapter.hpp"
#include "retape/io/pretrained/adapter_loader.hpp"
#include "retape/io/pretrained/adapter_writer.hpp"

namespace retape::detail {

RETAPE_INLINE void save_adapter(const Members& members, const io::PretrainedFormat& format,
                                const std::filesystem::path& folder,
                                const io::SaveAdapterOptions& options) {
  const OutsideBudget weights;
  AdapterWriter(members, format, options).write(folder);
}

RETAPE_INLINE ParameterList load_adapter(const Members& members, const io::StoredNames& names,
                                         const std::filesystem::path& folder) {
  const OutsideBudget weights;
  return AdapterLoader(members, names, folder).load();
}

}  // namespace retape::detail
