// The config.json and the stored names of BERT and its relatives. Needs the CMake target
// retape::io.
#pragma once

#include <filesystem>

#include "retape/io/pretrained/format.hpp"
#include "retape/models/bert/heads.hpp"

namespace retape::detail {

io::StoredNames bert_names();

/// `head` ends the name of the class in transformers: "Model", "ForMaskedLM" and so on.
io::PretrainedFormat bert_format(const models::BertConfig& config, const char* head);

}  // namespace retape::detail

namespace retape::models {

void config_fields(const io::ConfigFields& fields, BertConfig& config);

template <Floating T, DeviceTag Device>
io::PretrainedFormat pretrained_format(const Bert<T, Device>& model) {
  return detail::bert_format(model.config, "Model");
}

template <Floating T, DeviceTag Device>
io::PretrainedFormat pretrained_format(const BertForSequenceClassification<T, Device>& model) {
  return detail::bert_format(model.config(), "ForSequenceClassification");
}

template <Floating T, DeviceTag Device>
io::PretrainedFormat pretrained_format(const BertForTokenClassification<T, Device>& model) {
  return detail::bert_format(model.config(), "ForTokenClassification");
}

template <Floating T, DeviceTag Device>
io::PretrainedFormat pretrained_format(const BertForMaskedLM<T, Device>& model) {
  return detail::bert_format(model.config(), "ForMaskedLM");
}

}  // namespace retape::models

namespace retape::io {

/// Reads the config.json of a BERT or a relative. Absent keys get transformers' defaults.
models::BertConfig read_bert_config(const std::filesystem::path& folder);

}  // namespace retape::io

#ifndef RETAPE_COMPILED
#include "retape/models/bert/pretrained.ipp"
#endif
