// Memory budgets, memory limits and their reports.
#pragma once

#include "retape/autograd/memory_budget.hpp"
#include "retape/autograd/memory_limit.hpp"
#include "retape/core/bytes.hpp"
#include "retape/tensor.hpp"
