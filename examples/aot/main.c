/* Streams a noisy tone through the model, in blocks of changing length. */

#include <math.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>

#include "smoother.h"

alignas(64) static char arena[smoother_ARENA_BYTES];
alignas(64) static char state[smoother_STATE_BYTES];

/* The filter's output lags its input by this many samples. */
enum { delay = 4 };

static double tone(int time) {
  return sin(0.05 * time);
}

static void check(int status) {
  if (status == smoother_OK) return;
  fprintf(stderr, "smooth: %s\n", smoother_message(status));
  exit(1);
}

int main(void) {
  smoother_context context = {0};
  context.arena = arena;
  context.state = state;
  check(smoother_state_init(&context));

  double noise_before = 0;
  double noise_after = 0;
  int time = 0;
  for (int length = 1; length <= smoother_run_MAX_length; length += 15) {
    float samples[smoother_run_ELEMENTS_in_samples];
    float smoothed[smoother_run_ELEMENTS_out_smoothed];
    for (int i = 0; i < length; ++i) {
      samples[i] = (float)(tone(time + i) + (double)rand() / RAND_MAX - 0.5);
    }
    check(smoother_run(&context, length, samples, smoothed));
    for (int i = 0; i < length; ++i, ++time) {
      noise_before += pow(samples[i] - tone(time), 2);
      noise_after += pow(smoothed[i] - tone(time - delay), 2);
    }
  }
  printf("%d samples, with %.1f dB less noise\n", time, 10 * log10(noise_before / noise_after));
  return 0;
}
