// Usage: pedal MODEL < INPUT > OUTPUT. Plays raw float32 samples through a saved model.

#include <rnnfast/rnnfast.h>
#include <stdio.h>

enum { kChunk = 64 };

static int fail(const char* message) {
  fprintf(stderr, "pedal: %s\n", message);
  return 1;
}

int main(int argc, char** argv) {
  if (argc != 2) return fail("usage: pedal MODEL < INPUT > OUTPUT");
  rnnfast_model* model = rnnfast_load(argv[1]);
  if (model == NULL) return fail(rnnfast_error());
  if (rnnfast_input_size(model) != 1 || rnnfast_output_size(model) != 1) {
    return fail("the model must take one sample and give one");
  }
  rnnfast_stream* stream = rnnfast_stream_new(model, 1, kChunk);
  if (stream == NULL) return fail(rnnfast_error());

  // A run neither allocates nor locks, so an audio callback could make the same call.
  float samples[kChunk];
  size_t count;
  while ((count = fread(samples, sizeof(float), kChunk, stdin)) > 0) {
    if (rnnfast_run(stream, samples, samples, count) != 0) return fail(rnnfast_error());
    if (fwrite(samples, sizeof(float), count, stdout) != count) return fail("cannot write");
  }

  rnnfast_stream_free(stream);
  rnnfast_model_free(model);
  return ferror(stdin) ? fail("cannot read") : 0;
}
