// Memory budgets and their reports.
#pragma once

#include "retape/autograd/memory_budget.hpp"
#include "retape/core/bytes.hpp"
#include "retape/tensor.hpp"
