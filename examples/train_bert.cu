// train_bert's models on the GPU.
#include "bert/tasks.hpp"
#include "common/gpu_task.hpp"

namespace trainer {

template std::unique_ptr<Task<LabelledTexts>> make_task_on_gpu<Classify, LabelledTexts>(
    const Options&, const BertSettings&);
template std::unique_ptr<Task<ScoredPairs>> make_task_on_gpu<Siamese, ScoredPairs>(
    const Options&, const BertSettings&);
template std::unique_ptr<Task<MaskedTexts>> make_task_on_gpu<MaskedLm, MaskedTexts>(
    const Options&, const BertSettings&);

}  // namespace trainer
