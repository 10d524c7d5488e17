#pragma once

#include <string>

#include <retape/frontend.hpp>
#include <retape/io/pretrained.hpp>

#include "data.hpp"
#include <retape/train/options.hpp>

namespace trainer {

/// How a batch enters its step.
struct MicroBatch {
  double weight;      ///< not a count: it multiplies the loss scale, and fp16 has little room
  double loss_scale;  ///< GradScaler's
  bool last;
};

/// A model with its loss, of any precision on any device.
class Task {
 public:
  virtual ~Task() = default;

  virtual rt::ParameterList parameters() = 0;

  /// From and to a Hugging Face folder.
  virtual rt::io::LoadReport load(const std::string& folder) = 0;
  virtual void save(const std::string& folder) = 0;

  virtual rt::ParameterList add_lora(const rt::nn::LoraOptions& options) = 0;

  /// The mean L1 norm of what the head reads of a few training samples. With 0, a new head gets no
  /// rate of its own.
  virtual double head_input_norm(const Data& /*data*/) { return 0; }

  virtual void train(const Batch& batch, const MicroBatch& part,
                     rt::dist::DataParallel& parallel) = 0;
  virtual void after_step() {}
  virtual void validate(const Batch& batch) = 0;

  /// Of the batches since the last call. It alone waits for a GPU.
  virtual Sums take_sums() = 0;

  virtual rt::MemoryStats memory() const = 0;
  virtual void reset_peak_memory() const = 0;
};

}  // namespace trainer
