/* The C interface: loads a layer that rnnfast.save wrote, and runs it a step or a block at a time.
 *
 * A function that fails returns NULL or -1, changes nothing, and leaves its reason in
 * rnnfast_error(). Every pointer is used only during the call. No exception leaves the library, and
 * the floating-point mode is left as it was found. */
#pragma once

#include <stddef.h> /* NOLINT(modernize-deprecated-headers) */
#include <stdint.h> /* NOLINT(modernize-deprecated-headers) */

#include "rnnfast/export.h"

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-use-using) */
/* A layer's program and weights. It never changes, so any number of threads may use it at once. */
typedef struct rnnfast_model rnnfast_model;
/* The state of some independent sequences, called rows. One thread may use it at a time. */
typedef struct rnnfast_stream rnnfast_stream;
/* NOLINTEND(modernize-use-using) */

/* Returns why the calling thread's latest failed call failed, or "" if none has. The text is valid
 * until that thread's next failure. */
RNNFAST_API const char* rnnfast_error(void);

/* These read a file, or its bytes. The path is in UTF-8. The file is treated as untrusted: one that
 * is damaged, or holds anything but a layer, fails with a message.
 *
 * A layer runs in the precision that it was saved with, but x, y and a copied state are floats even
 * for float64. Several inputs lie side by side in each row of x. A Linear has no state. For an
 * Embedding, x is one id, as a float, and an id outside the table gives NaN. */
RNNFAST_API rnnfast_model* rnnfast_load(const char* path);
RNNFAST_API rnnfast_model* rnnfast_load_memory(const void* bytes, size_t size);
/* The model's streams stay valid, and keep its weights until they are freed. NULL is ignored. */
RNNFAST_API void rnnfast_model_free(rnnfast_model* model);

/* These return the floats in one row of x, of y and of the state. */
RNNFAST_API int64_t rnnfast_input_size(const rnnfast_model* model);
RNNFAST_API int64_t rnnfast_output_size(const rnnfast_model* model);
RNNFAST_API int64_t rnnfast_state_size(const rnnfast_model* model);

/* Makes a stream of `batch_size` rows at the layer's initial state, with all the memory for runs of
 * up to `max_steps`. That memory is touched in advance, but not locked. */
RNNFAST_API rnnfast_stream* rnnfast_stream_new(const rnnfast_model* model, int64_t batch_size,
                                               int64_t max_steps);
/* NULL is ignored. */
RNNFAST_API void rnnfast_stream_free(rnnfast_stream* stream);
/* Lets the stream's runs use up to this many threads. A new stream uses only the calling one.
 * The results have the same bits with any number. */
RNNFAST_API int rnnfast_set_threads(rnnfast_stream* stream, int threads);

/* The functions below return 0 on success. With one thread and up to `max_steps`, a call that
 * succeeds makes no allocation, lock or system call. A longer run first enlarges the stream. */

/* Advances every row. x is (steps, batch_size, input size) and y is (steps, batch_size, output
 * size), in row-major order. They may be the same array if the two sizes are equal, and otherwise
 * must not overlap. For a bidirectional layer, they must not overlap at all, each run is a whole
 * sequence, and the rows are reset after it. */
RNNFAST_API int rnnfast_run(rnnfast_stream* stream, const float* x, float* y, int64_t steps);
/* Advances only `count` distinct rows, in any order. x and y have `count` rows at each step. */
RNNFAST_API int rnnfast_run_rows(rnnfast_stream* stream, const int64_t* rows, int64_t count,
                                 const float* x, float* y, int64_t steps);

/* These copy one row's state, which has the arrays of Python's state one after another, each layer
 * by layer. For an LSTM of two layers, that is h0, h1, c0, c1. */
RNNFAST_API int rnnfast_get_state(rnnfast_stream* stream, int64_t row, float* state);
RNNFAST_API int rnnfast_set_state(rnnfast_stream* stream, int64_t row, const float* state);
/* Returns one row to the layer's initial state. */
RNNFAST_API int rnnfast_reset(rnnfast_stream* stream, int64_t row);

#ifdef __cplusplus
}
#endif
