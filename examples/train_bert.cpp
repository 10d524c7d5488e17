// Trains BERT or a relative to classify, score, tag or embed texts, or to fill in masked tokens.
// docs/train-bert.md describes the flags.
#include <iostream>
#include <memory>
#include <string>
#include <utility>

#include <retape/cpu.hpp>

#include "bert/classify_data.hpp"
#include "bert/flags.hpp"
#include "bert/mlm_data.hpp"
#include "bert/multilabel_data.hpp"
#include "bert/pair_data.hpp"
#include "bert/pair_task.hpp"
#include "bert/pooling.hpp"
#include "bert/regress_data.hpp"
#include "bert/tag_data.hpp"
#include "bert/text_task.hpp"
#include "bert/token_tasks.hpp"
#include "bert/usual_rates.hpp"
#include "common/adapters.hpp"
#include "common/fit.hpp"
#include "common/program.hpp"

namespace {

namespace rt = retape;

/// The task that a folder was trained for.
std::string task_of(const rt::models::BertConfig& config, const trainer::Options& options) {
  if (trainer::is_model_for("ForTokenClassification", config)) return "tokens";
  if (trainer::is_model_for("ForSequenceClassification", config)) {
    if (config.num_labels == 1) return "regress";
    const bool has_many = trainer::problem_type_of(config) == trainer::MultilabelData::problem_type;
    return has_many ? "multilabel" : "classify";
  }
  const bool embeds = std::filesystem::exists(options.model + "/modules.json");
  // Both tasks of embeddings predict alike, but each has measures of its own.
  rt::require(!embeds || options.val_data.empty() || !options.train_data.empty(), options.model,
              "it has no trained head; to evaluate its embeddings, give --task siamese or --task "
              "contrastive");
  return embeds ? "siamese" : "classify";
}

/// A run that trains classifies, and any other does what its model was trained for.
std::string default_task(const rt::models::BertConfig& config, const trainer::Options& options) {
  // An adapter's head is not the base's, so the adapter says what it was trained for.
  const auto adapter = trainer::adapter_weights(options);
  std::string trained = adapter ? "classify" : task_of(config, options);
  if (adapter && adapter->metadata().contains("task")) trained = adapter->metadata().at("task");
  if (options.train_data.empty()) return trained;
  if (trainer::is_one_of(trained, {"regress", "tokens", "multilabel"}) && options.is_first_rank()) {
    std::cerr << "warning: this run trains a classifier, which is the default; to go on with the "
                 "model's own task, give --task "
              << trained << '\n';
  }
  return "classify";
}

std::unique_ptr<trainer::TextData> text_data(const trainer::Vocabulary& vocabulary,
                                             const rt::models::BertConfig& config,
                                             const trainer::BertOptions& own,
                                             const trainer::Options& options) {
  const trainer::TextTables tables = trainer::read_text_tables(own, options);
  if (own.task == "regress")
    return std::make_unique<trainer::RegressData>(vocabulary, config, tables, own, options);
  if (own.task == "multilabel")
    return std::make_unique<trainer::MultilabelData>(vocabulary, config, tables, own, options);
  return std::make_unique<trainer::ClassifyData>(vocabulary, config, tables, own, options);
}

/// Every pair of a step is a negative for every other, so its batches are chunks under one loss.
void contrast_whole_steps(trainer::BertSettings& settings, const trainer::BertOptions& own,
                          trainer::Options& options) {
  settings.world = options.world;
  settings.chunk_size = own.chunk_size.value_or(options.batch_size);
  options.batch_size *= std::exchange(options.accum_steps, 1);
  rt::require(options.train_data.empty() || options.batch_size > 1 || options.world->size() > 1,
              "--batch-size", "a step needs two pairs, so that there is a wrong partner");
}

void train(trainer::BertOptions& own, bool names_task, trainer::Options& options) {
  auto config = trainer::model_config(options, rt::io::read_bert_config, rt::models::bert_preset);
  if (!names_task) own.task = default_task(config, options);
  rt::require(own.task != "classify" || options.adapter.empty() || !options.train_data.empty() ||
                  default_task(config, options) != "multilabel",
              "--adapter",
              "it was trained for --task multilabel, so its outputs are not scores for one class");
  trainer::require_weights_to_predict(options);
  rt::require(options.predict.empty() || own.task != "mlm", "--predict",
              "--task mlm has no predictions");
  rt::require(!own.chunk_size || own.task == "contrastive", "--chunk-size",
              "only --task contrastive takes it");
  if (config.is_distilbert()) options.usual_lora_targets = {"*.q_lin", "*.v_lin"};
  options.task = own.task;

  const trainer::Vocabulary vocabulary(config, own, options);
  trainer::BertSettings settings{config, trainer::choose_pooling(config, own, options), own.task};
  trainer::record_pooling(settings.config, own, settings.pooling);
  const auto prepare = [&](bool knows_task) {
    options.usual_rates = trainer::usual_bert_rates(own.task, config.hidden_size, knows_task);
    if (options.is_first_rank()) trainer::warn_unless_portable(config, own, settings.pooling);
  };

  if (own.task == "mlm") {
    const trainer::MlmData data(vocabulary, own, options);
    prepare(false);
    trainer::fit<trainer::MaskedLm>(settings, data, options);
  } else if (own.task == "tokens") {
    const trainer::TagData data(vocabulary, config, own, options);
    data.classes().configure(settings.config);
    prepare(data.classes().keeps_trained_head());
    trainer::fit<trainer::TagTask>(settings, data, options);
  } else if (own.embeds()) {
    if (own.task == "contrastive") contrast_whole_steps(settings, own, options);
    const trainer::PairData data(vocabulary, settings, own, options);
    prepare(true);
    trainer::fit<trainer::PairTask>(settings, data, options);
  } else {
    const std::unique_ptr<trainer::TextData> data = text_data(vocabulary, config, own, options);
    data->configure(settings);
    prepare(data->keeps_trained_head());
    trainer::fit<trainer::TextTask>(settings, *data, options);
  }
}

}  // namespace

int main(int argc, char** argv) {
  trainer::Options options;
  options.usual_rates.schedule = "linear";  // for --help; the rates wait for the model
  options.output_layer = {"classifier.weight", "classifier.bias", "classifier.out_proj.*"};
  trainer::Program program("train_bert", "Trains BERT or a relative on tables or plain text.",
                           options);
  trainer::BertOptions own;
  trainer::add_bert_flags(program.flags(), own);
  program.add_class_flags();
  program.add_predict_flag("Texts to run the model on, into predictions.jsonl");
  return program.run(argc, argv, [&] { train(own, program.flags().count("--task") > 0, options); });
}
