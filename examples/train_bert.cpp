// Trains BERT or RoBERTa to classify texts, to compare them, or to fill in masked tokens.
// docs/trainers.md describes the flags.
#include <retape/io/pretrained.hpp>
#include <retape/retape.hpp>

#include "bert/classify_data.hpp"
#include "bert/flags.hpp"
#include "bert/mlm_data.hpp"
#include "bert/pooling.hpp"
#include "bert/siamese_data.hpp"
#include "bert/tasks.hpp"
#include "bert/usual_rates.hpp"
#include "common/loop.hpp"
#include "common/model_folder.hpp"
#include <retape/cli/program.hpp>

namespace {

namespace rt = retape;

void train(const trainer::BertOptions& own, trainer::Options options,
           const rt::dist::World& world) {
  auto config = trainer::model_config(options, rt::io::read_bert_config, rt::models::bert_preset);
  const trainer::Vocabulary vocabulary(config, own, options);
  trainer::BertTask task{own.task, config, trainer::choose_pooling(config, own, options)};
  trainer::record_pooling(task.config, own.task, task.pooling);
  const auto fit = [&](const trainer::Data& data, bool knows_task) {
    options.usual_rates = trainer::usual_bert_rates(own.task, config.hidden_size, knows_task);
    if (world.rank() == 0) trainer::warn_unless_portable(config, own.task, task.pooling);
    const auto make =
        trainer::on_gpu(options) ? trainer::make_bert_on_gpu : trainer::make_bert<rt::Cpu>;
    trainer::fit(*make(options, task), data, options, world);
  };

  if (own.task == "mlm") return fit(trainer::MlmData(vocabulary, own, options), false);
  if (own.task == "siamese") return fit(trainer::SiameseData(vocabulary, task, own, options), true);

  const trainer::ClassifyData data(vocabulary, config, own, options);
  data.classes().configure(task.config);
  fit(data, data.classes().keeps_trained_head());
}

}  // namespace

int main(int argc, char** argv) {
  trainer::Options defaults;
  defaults.usual_rates.schedule = "linear";  // for --help; the rates wait for the model
  defaults.output_layer = {"classifier.weight", "classifier.bias", "classifier.out_proj.*"};
  trainer::Program program("train_bert", "Trains BERT or RoBERTa on tables or plain text.",
                           defaults);
  trainer::BertOptions own;
  trainer::add_bert_flags(program.flags(), own);
  program.add_class_flags();
  return program.run(argc, argv,
                     [&](const auto& options, const auto& world) { train(own, options, world); });
}
