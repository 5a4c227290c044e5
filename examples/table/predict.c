/* Classifies one row with the library that `table` wrote, and needs nothing of Sinter:

       cc predict.c -Imodel model/libmodel.a -lm -o predict
       ./predict 5.1 3.5 1.4 0.2

   It takes the columns of features.txt, and gives a class's place in classes.txt, from 0. */

#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>

#include "model.h"

enum { features = model_run_ELEMENTS_in_features, classes = model_run_ELEMENTS_out_chances };

alignas(64) static char arena[model_ARENA_BYTES];

int main(int argc, char** argv) {
  float row[features];
  int given = 0;
  for (; argc == features + 1 && given < features; ++given) {
    char* end = NULL;
    row[given] = strtof(argv[given + 1], &end);
    if (end == argv[given + 1] || *end != '\0') break;
  }
  if (given != features) {
    fprintf(stderr, "predict: expected %d numbers\n", features);
    return 2;
  }

  model_context context = {0};
  context.arena = arena;
  float chances[classes];
  const int status = model_run(&context, row, chances);
  if (status != model_OK) {
    fprintf(stderr, "predict: %s\n", model_message(status));
    return 1;
  }
  int best = 0;
  for (int i = 1; i < classes; ++i) {
    if (chances[i] > chances[best]) best = i;
  }
  printf("class %d, with a chance of %.3f\n", best, chances[best]);
  return 0;
}
