// train_bert's models on the GPU.
#include "bert/pair_task.hpp"
#include "bert/text_task.hpp"
#include "bert/token_tasks.hpp"
#include "common/gpu_task.hpp"

namespace trainer {

template std::unique_ptr<Task<LabelledTexts>> make_task_on_gpu<TextTask, LabelledTexts>(
    const Options&, const BertSettings&);
template std::unique_ptr<Task<TextPairs>> make_task_on_gpu<PairTask, TextPairs>(
    const Options&, const BertSettings&);
template std::unique_ptr<Task<MarkedTokens>> make_task_on_gpu<TagTask, MarkedTokens>(
    const Options&, const BertSettings&);
template std::unique_ptr<Task<MarkedTokens>> make_task_on_gpu<MaskedLm, MarkedTokens>(
    const Options&, const BertSettings&);

}  // namespace trainer
