/* Draws how the demo's network, compiled ahead of time, divides the plane among three spirals. */

#include <stdalign.h>
#include <stdio.h>

#include "spirals.h"

enum { width = 60, height = 24, classes = 3 };

alignas(64) static char arena[spirals_ARENA_BYTES];

int main(void) {
  spirals_context context = {0};
  context.arena = arena;
  for (int row = 0; row < height; ++row) {
    float points[width][2];
    float chances[width][classes];
    for (int column = 0; column < width; ++column) {
      points[column][0] = (2.0F * column + 1) / width - 1;
      points[column][1] = 1 - (2.0F * row + 1) / height;
    }
    const int status = spirals_run(&context, width, points[0], chances[0]);
    if (status != spirals_OK) {
      fprintf(stderr, "draw: %s\n", spirals_message(status));
      return 1;
    }
    for (int column = 0; column < width; ++column) {
      int best = 0;
      for (int i = 1; i < classes; ++i)
        best = chances[column][i] > chances[column][best] ? i : best;
      const float x = points[column][0];
      const float y = points[column][1];
      putchar(x * x + y * y > 1 ? ' ' : "#o."[best]);
    }
    putchar('\n');
  }
  puts("Drawn by a C program that needs only libc and libm");
  return 0;
}
