// The trainers as one translation unit, for RETAPE_UNITY_TRAINERS. Most of their code is shared.

#define main train_bert_main
#include "../train_bert.cpp"
#undef main

#define main train_blip2_main
#include "../train_blip2.cpp"
#undef main

#define main train_clip_main
#include "../train_clip.cpp"
#undef main

#define main train_vit_main
#include "../train_vit.cpp"
#undef main

#define main train_vitdet_main
#include "../train_vitdet.cpp"
#undef main
