// train_bert's models on the GPU.
#include "bert/pair_task.hpp"
#include "bert/text_task.hpp"
#include "bert/token_tasks.hpp"
#include "common/gpu_task.hpp"

namespace trainer {

template struct GpuTask<TextTask, LabelledTexts, BertSettings>;
template struct GpuTask<PairTask, TextPairs, BertSettings>;
template struct GpuTask<TagTask, MarkedTokens, BertSettings>;
template struct GpuTask<MaskedLm, MarkedTokens, BertSettings>;

}  // namespace trainer
