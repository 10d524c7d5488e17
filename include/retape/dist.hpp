// Data parallelism and collectives. The ranks come from mpi.hpp or nccl.hpp.
#pragma once

#include "retape/dist/collectives.hpp"
#include "retape/dist/data_parallel.hpp"
#include "retape/dist/launch.hpp"
#include "retape/dist/local.hpp"
#include "retape/dist/ops/all_gather.hpp"
#include "retape/dist/ops/contrastive_loss.hpp"
#include "retape/dist/sampler.hpp"
#include "retape/tensor.hpp"
