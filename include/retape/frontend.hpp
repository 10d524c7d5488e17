// Everything that is the same on all devices. Programs include retape.hpp or cuda.hpp, which add a
// backend.
#pragma once

#include "retape/budget.hpp"
#include "retape/dist.hpp"
#include "retape/models.hpp"
#include "retape/nn.hpp"
#include "retape/optim.hpp"
