// Trains BERT or RoBERTa to classify texts, to compare them, or to fill in masked tokens.
// docs/trainers.md describes the flags.
#include <retape/cpu.hpp>

#include "bert/classify_data.hpp"
#include "bert/flags.hpp"
#include "bert/mlm_data.hpp"
#include "bert/pooling.hpp"
#include "bert/siamese_data.hpp"
#include "bert/tasks.hpp"
#include "bert/usual_rates.hpp"
#include "common/fit.hpp"
#include "common/program.hpp"

namespace {

namespace rt = retape;

void train(const trainer::BertOptions& own, trainer::Options& options) {
  auto config = trainer::model_config(options, rt::io::read_bert_config, rt::models::bert_preset);
  const trainer::Vocabulary vocabulary(config, own, options);
  trainer::BertSettings settings{config, trainer::choose_pooling(config, own, options)};
  trainer::record_pooling(settings.config, own.task, settings.pooling);
  const auto prepare = [&](bool knows_task) {
    options.usual_rates = trainer::usual_bert_rates(own.task, config.hidden_size, knows_task);
    if (options.is_first_rank()) trainer::warn_unless_portable(config, own.task, settings.pooling);
  };

  if (own.task == "mlm") {
    const trainer::MlmData data(vocabulary, own, options);
    prepare(false);
    trainer::fit<trainer::MaskedLm>(settings, data, options);
  } else if (own.task == "siamese") {
    const trainer::SiameseData data(vocabulary, settings, own, options);
    prepare(true);
    trainer::fit<trainer::Siamese>(settings, data, options);
  } else {
    const trainer::ClassifyData data(vocabulary, config, own, options);
    data.classes().configure(settings.config);
    prepare(data.classes().keeps_trained_head());
    trainer::fit<trainer::Classify>(settings, data, options);
  }
}

}  // namespace

int main(int argc, char** argv) {
  trainer::Options options;
  options.usual_rates.schedule = "linear";  // for --help; the rates wait for the model
  options.output_layer = {"classifier.weight", "classifier.bias", "classifier.out_proj.*"};
  trainer::Program program("train_bert", "Trains BERT or RoBERTa on tables or plain text.",
                           options);
  trainer::BertOptions own;
  trainer::add_bert_flags(program.flags(), own);
  program.add_class_flags();
  return program.run(argc, argv, [&] { train(own, options); });
}
