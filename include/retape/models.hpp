// The built-in models. Their Hugging Face folders need io/pretrained.hpp.
#pragma once

#include "retape/models/bert/heads.hpp"
#include "retape/models/bert/model.hpp"
#include "retape/models/blip2/model.hpp"
#include "retape/models/clip/model.hpp"
#include "retape/models/gpt2/model.hpp"
#include "retape/models/llama/model.hpp"
#include "retape/models/vit/model.hpp"
#include "retape/models/vitdet/detector.hpp"
#include "retape/nn.hpp"
#include "retape/vision/boxes.hpp"
