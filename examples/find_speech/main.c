/* Usage: find_speech MODEL WAV
 * Prints the start and the end, in seconds, of each stretch of speech in a recording. MODEL is
 * Silero VAD, as silero.py saves it. */
#include <rnnfast/rnnfast.h>
#include <sndfile.h>
#include <stdio.h>

enum { RATE = 16000, FRAME = 512 };

/* Speech starts above one probability and ends below a lower one, so that it does not flicker. */
static const float START_ABOVE = 0.5F;
static const float END_BELOW = 0.35F;

static int fail(const char* reason) {
  fprintf(stderr, "find_speech: %s\n", reason);
  return 2;
}

static void print_stretch(long start, long end) {
  printf("%.3f %.3f\n", (double)start / RATE, (double)end / RATE);
}

static int find_speech(rnnfast_stream* stream, SNDFILE* recording) {
  float frame[FRAME];
  long position = 0;
  long start = -1; /* where the present stretch began, or -1 in a pause */
  for (; sf_readf_float(recording, frame, FRAME) == FRAME; position += FRAME) {
    float probability = 0;
    if (rnnfast_run(stream, frame, &probability, 1) != 0) return fail(rnnfast_error());
    if (start < 0 && probability > START_ABOVE) {
      start = position;
    } else if (start >= 0 && probability < END_BELOW) {
      print_stretch(start, position);
      start = -1;
    }
  }
  if (start >= 0) print_stretch(start, position);
  return sf_error(recording) == 0 ? 0 : fail(sf_strerror(recording));
}

static int read_recording(rnnfast_stream* stream, const char* path) {
  SF_INFO format = {0};
  SNDFILE* recording = sf_open(path, SFM_READ, &format);
  if (recording == NULL) return fail(sf_strerror(NULL));
  const int status = format.samplerate == RATE && format.channels == 1
                         ? find_speech(stream, recording)
                         : fail("the recording must have one channel, at 16 kHz");
  sf_close(recording);
  return status;
}

int main(int count, char** arguments) {
  if (count != 3) return fail("usage: find_speech MODEL WAV");
  rnnfast_model* model = rnnfast_load(arguments[1]);
  if (model == NULL) return fail(rnnfast_error());
  const int fits = rnnfast_input_size(model) == FRAME && rnnfast_output_size(model) == 1;
  rnnfast_stream* stream = rnnfast_stream_new(model, 1, 1);
  rnnfast_model_free(model);
  if (stream == NULL) return fail(rnnfast_error());
  const int status =
      fits ? read_recording(stream, arguments[2]) : fail("the model is not Silero VAD");
  rnnfast_stream_free(stream);
  return status;
}
