// Optimizers, learning-rate schedules, gradient clipping and loss scaling.
#pragma once

#include "retape/optim/adamw.hpp"
#include "retape/optim/grad_scaler.hpp"
#include "retape/optim/gradients.hpp"
#include "retape/optim/lr_schedule.hpp"
#include "retape/optim/muon.hpp"
#include "retape/optim/optimizer.hpp"
#include "retape/optim/sgd.hpp"
#include "retape/tensor.hpp"
