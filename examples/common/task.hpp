// A model with its loss, behind an interface that hides its precision and its device.
#pragma once

#include <functional>
#include <string>

#include <retape/io/pretrained.hpp>
#include <retape/nn/lora.hpp>
#include <retape/optim/optimizer.hpp>
#include <retape/train/fit.hpp>

#include "data.hpp"

namespace trainer {

/// What does not depend on the type of a batch.
class AnyTask {
 public:
  virtual ~AnyTask() = default;

  virtual rt::ParameterList parameters() = 0;

  /// Loads a Hugging Face folder. Parameters that match `new_head` keep their random values.
  virtual rt::io::LoadReport load(const std::string& folder, const std::string& new_head) = 0;
  virtual void save(const std::string& folder) = 0;

  virtual rt::ParameterList add_lora(const rt::nn::LoraOptions& options) = 0;
  virtual rt::ParameterList load_adapter(const std::string& folder) = 0;
  virtual void save_adapter(const std::string& folder,
                            const rt::io::SaveAdapterOptions& options) = 0;
  virtual void after_step() {}

  /// Is called before the optimizer is made. `trained` are the parameters that are not random.
  virtual void before_training(const rt::ParameterList& /*trained*/) {}
  /// Adds to a save's notes whatever the meaning of its weights depends on.
  virtual void write_notes(nlohmann::json& /*notes*/) const {}
  virtual void read_notes(const nlohmann::json& /*notes*/) {}
  /// Calls `write` while the model is in the form that an export has.
  virtual void as_exported(const std::function<void()>& write) { write(); }

  std::string source;        ///< the folder that weights came from
  rt::ParameterList loaded;  ///< the parameters that it supplied
  std::string start_lines;   ///< for the summary of a run that does not resume
};

template <CountedBatch Batch>
class Task : public AnyTask {
 public:
  /// The mean L1 norm of what the head reads of a few training samples. With 0, a new head gets no
  /// rate of its own.
  virtual double head_input_norm(const Data<Batch>& /*data*/) { return 0; }

  /// Trains the model, or only evaluates it if `optimizer` is null.
  virtual rt::train::Result run(rt::optim::Optimizer* optimizer, rt::train::Data<Batch> data,
                                const Options& options, const rt::train::Hooks& hooks) = 0;

  /// Writes the predictions for --predict.
  virtual void predict(const Data<Batch>& data, const Options& options) = 0;
};

}  // namespace trainer
