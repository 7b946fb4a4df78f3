/* nybble for C, and for any language that can call C. Later releases keep this ABI, and only add to it.
 *
 * - A function that can fail returns a status, and then nybble_last_error says why. It sets any handle that it would
 *   have given to NULL.
 * - Each handle has a _free function, which accepts NULL. Handles may be freed in any order.
 * - Text is UTF-8. A pointer that a handle gives is valid until the handle is freed.
 * - `options` may always be NULL, and is not needed after the call.
 * - A session or a sequence is for one thread at a time. Any other handle may be shared, as long as none changes it.
 */
#ifndef NYBBLE_C_API_H
#define NYBBLE_C_API_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming, performance-enum-size) */
#include <stddef.h>
#include <stdint.h>

#include "nybble/export.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum nybble_status {
  NYBBLE_OK = 0,
  NYBBLE_ERROR = 1, /* Bad input, or a failure outside the library. */
  NYBBLE_CANCELLED = 2,
  NYBBLE_OUT_OF_MEMORY = 3,
  NYBBLE_INTERNAL_ERROR = 4 /* A bug in nybble. */
} nybble_status;

typedef enum nybble_dtype {
  NYBBLE_FLOAT32 = 0,
  NYBBLE_FLOAT16 = 1,
  NYBBLE_BFLOAT16 = 2,
  NYBBLE_FLOAT64 = 3,
  NYBBLE_INT8 = 4,
  NYBBLE_INT16 = 5,
  NYBBLE_INT32 = 6,
  NYBBLE_INT64 = 7,
  NYBBLE_UINT8 = 8,
  NYBBLE_UINT16 = 9,
  NYBBLE_UINT32 = 10,
  NYBBLE_UINT64 = 11,
  NYBBLE_BOOL = 12
} nybble_dtype;

/* A view of a dense row-major array. Only a model's inputs and outputs need names. An input's data is never written. */
typedef struct nybble_tensor {
  const char* name;
  int32_t dtype; /* A nybble_dtype. */
  size_t rank;
  const int64_t* shape;
  void* data;
} nybble_tensor;

typedef struct nybble_options nybble_options;
typedef struct nybble_tensors nybble_tensors;
typedef struct nybble_model nybble_model;
typedef struct nybble_session nybble_session;
typedef struct nybble_sequence nybble_sequence;
typedef struct nybble_generation nybble_generation;
typedef struct nybble_matrix nybble_matrix;

/* The release, such as "0.1.0". */
NYBBLE_API const char* nybble_version(void);
/* The file, the cause and the remedy of this thread's latest failure. It is valid until the thread's next. */
NYBBLE_API const char* nybble_last_error(void);

/* ---- Options ---- */

NYBBLE_API nybble_status nybble_options_create(nybble_options** options);
NYBBLE_API void nybble_options_free(nybble_options* options);
/* A key is a command-line option's name with _ for -, such as "bits", "cache_dir" or "max_tokens". A flag's value is
 * "true" or "false". Each function uses the options that concern it. */
NYBBLE_API nybble_status nybble_options_set(nybble_options* options, const char* key, const char* value);
/* `log` is told what a user should know, such as steps that moved to a slower backend. Any thread that loads or runs
 * the model may call it, for as long as the model exists. */
typedef void (*nybble_log_callback)(void* context, const char* message);
NYBBLE_API nybble_status nybble_options_set_log(nybble_options* options, nybble_log_callback log, void* context);

/* ---- Results that the caller owns ---- */

NYBBLE_API size_t nybble_tensors_count(const nybble_tensors* tensors);
/* Both give NULL if there is no such tensor. */
NYBBLE_API const nybble_tensor* nybble_tensors_at(const nybble_tensors* tensors, size_t index);
NYBBLE_API const nybble_tensor* nybble_tensors_find(const nybble_tensors* tensors, const char* name);
NYBBLE_API void nybble_tensors_free(nybble_tensors* tensors);

/* ---- Models ---- */

/* `source` is an ONNX, GGUF or .nyb file, a Hugging Face folder, or "hf:owner/name[@revision][:file]". Only that last
 * goes online. */
NYBBLE_API nybble_status nybble_model_load(const char* source, const nybble_options* options, nybble_model** model);
/* Gives the bytes of a file that would lie beside the model, such as external data, or NULL if there is none. */
typedef const void* (*nybble_file_callback)(void* context, const char* path, size_t* size);
/* The bytes, and those of the files, must outlive the model and whatever is made from it. `files` may be NULL. */
NYBBLE_API nybble_status nybble_model_load_bytes(const void* bytes, size_t size, nybble_file_callback files,
                                                 void* context, const nybble_options* options, nybble_model** model);
NYBBLE_API void nybble_model_free(nybble_model* model);

/* These belong to the model. They have no data, and -1 for each size that is not fixed. */
NYBBLE_API const nybble_tensors* nybble_model_inputs(const nybble_model* model);
/* Those with a default, such as an encoder's attention_mask and token_type_ids. Padding and pairs of texts need them.
 */
NYBBLE_API const nybble_tensors* nybble_model_optional_inputs(const nybble_model* model);
NYBBLE_API const nybble_tensors* nybble_model_outputs(const nybble_model* model);
NYBBLE_API int64_t nybble_model_weight_bytes(const nybble_model* model);
/* What an ONNX file says about itself, as pairs of texts: "producer", "domain", "description", "graph_name",
 * "graph_description" and "version", where it has them, and then its own properties, each with "property." before its
 * key. Past the last pair, both are set to NULL. */
NYBBLE_API nybble_status nybble_model_metadata(const nybble_model* model, size_t index, const char** key,
                                               const char** value);
/* What the weights and one session take for inputs of these names and shapes. Their data is not needed. */
NYBBLE_API nybble_status nybble_model_peak_bytes(const nybble_model* model, const nybble_tensor* inputs, size_t count,
                                                 int64_t* bytes);

/* Saves a model as one .nyb file. It calibrates if the options have "size" or "calibrate". */
NYBBLE_API nybble_status nybble_quantize(const char* source, const char* output, const nybble_options* options);

/* ---- Sessions ---- */

/* Of the options, it uses "threads". */
NYBBLE_API nybble_status nybble_session_create(const nybble_model* model, const nybble_options* options,
                                               nybble_session** session);
NYBBLE_API void nybble_session_free(nybble_session* session);
NYBBLE_API nybble_status nybble_session_run(nybble_session* session, const nybble_tensor* inputs, size_t count,
                                            nybble_tensors** outputs);
/* Fills the caller's buffers. Outputs that are not listed are dropped. */
NYBBLE_API nybble_status nybble_session_run_into(nybble_session* session, const nybble_tensor* inputs,
                                                 size_t input_count, const nybble_tensor* outputs, size_t output_count);
/* Any thread may call this. The run in progress then returns NYBBLE_CANCELLED. Gives 0 if there is none. */
NYBBLE_API int nybble_session_cancel(nybble_session* session);

/* ---- Text ---- */

/* Gets each piece of text, which is whole characters. Returning other than 0 ends the text. */
typedef int (*nybble_piece_callback)(void* context, const char* text, size_t length);

/* Continues a text, with no chat template. `on_piece` and `generation` may be NULL. */
NYBBLE_API nybble_status nybble_generate(const nybble_model* model, const char* prompt, const nybble_options* options,
                                         nybble_piece_callback on_piece, void* context, nybble_generation** generation);
/* Continues `count` texts as one batch, and sets as many handles. So do threads that share a model, by themselves. */
NYBBLE_API nybble_status nybble_generate_batch(const nybble_model* model, const char* const* prompts, size_t count,
                                               const nybble_options* options, nybble_generation** generations);
/* Gives the assistant's next message. A content may be NULL. */
NYBBLE_API nybble_status nybble_chat(const nybble_model* model, const char* const* roles, const char* const* contents,
                                     size_t count, const nybble_options* options, nybble_piece_callback on_piece,
                                     void* context, nybble_generation** generation);
/* The same for a JSON list of messages, as OpenAI's API takes it: with tool calls, and text parts as content. */
NYBBLE_API nybble_status nybble_chat_json(const nybble_model* model, const char* messages,
                                          const nybble_options* options, nybble_piece_callback on_piece, void* context,
                                          nybble_generation** generation);
NYBBLE_API const char* nybble_generation_text(const nybble_generation* generation);
NYBBLE_API const int32_t* nybble_generation_tokens(const nybble_generation* generation, size_t* count);
/* "stop", "length" or "cancelled". */
NYBBLE_API const char* nybble_generation_finish_reason(const nybble_generation* generation);
/* The prompt's length, and how much of it did not have to be read again. */
NYBBLE_API int64_t nybble_generation_prompt_tokens(const nybble_generation* generation);
NYBBLE_API int64_t nybble_generation_cached_tokens(const nybble_generation* generation);
/* How many tokens were right guesses, and took no step of their own. */
NYBBLE_API int64_t nybble_generation_drafted_tokens(const nybble_generation* generation);
/* A chat's text in its parts. */
NYBBLE_API const char* nybble_generation_reasoning(const nybble_generation* generation);
NYBBLE_API const char* nybble_generation_content(const nybble_generation* generation);
/* Gives the tool's name, and sets its arguments as JSON. Past the last call, both are NULL. */
NYBBLE_API const char* nybble_generation_tool_call(const nybble_generation* generation, size_t index,
                                                   const char** arguments);
/* With the option "logprobs". Rank 0 is the token at that position, and ranks from 1 are the likeliest there. It gives
 * the token and sets its log-probability, or gives -1 if there is none. */
NYBBLE_API int32_t nybble_generation_logprob(const nybble_generation* generation, size_t position, size_t rank,
                                             float* logprob);
NYBBLE_API void nybble_generation_free(nybble_generation* generation);

/* Gives "vectors", float32 [count, dimensions], and "truncated", the int64 indices of the texts that were cut. */
NYBBLE_API nybble_status nybble_embed(const nybble_model* model, const char* const* texts, size_t count,
                                      const nybble_options* options, nybble_tensors** results);
/* Gives "scores", the float32 logits [count] of a cross-encoder, and "truncated" as above. */
NYBBLE_API nybble_status nybble_rerank(const nybble_model* model, const char* query, const char* const* documents,
                                       size_t count, nybble_tensors** results);

/* Tokens with their KV cache. It needs no tokenizer. */
NYBBLE_API nybble_status nybble_sequence_create(const nybble_model* model, nybble_sequence** sequence);
NYBBLE_API void nybble_sequence_free(nybble_sequence* sequence);
/* Appends the tokens, and gives "logits", float32 [logit_rows, vocabulary], for the last of them. */
NYBBLE_API nybble_status nybble_sequence_advance(nybble_sequence* sequence, const int32_t* tokens, size_t count,
                                                 int64_t logit_rows, nybble_tensors** results);
NYBBLE_API nybble_status nybble_sequence_truncate(nybble_sequence* sequence, int64_t length);
/* A copy that goes its own way. The two share the cache of their common tokens. */
NYBBLE_API nybble_status nybble_sequence_fork(const nybble_sequence* sequence, nybble_sequence** fork);
/* They are valid until the sequence changes. */
NYBBLE_API const int32_t* nybble_sequence_tokens(const nybble_sequence* sequence, size_t* count);

/* One sequence's share of a step, as for nybble_sequence_advance. */
typedef struct nybble_advance {
  nybble_sequence* sequence;
  const int32_t* tokens;
  size_t count;
  int64_t logit_rows;
} nybble_advance;

/* Advances sequences of one model in one pass over the weights, and gives their logits in the same order. */
NYBBLE_API nybble_status nybble_sequences_advance(const nybble_advance* advances, size_t count,
                                                  nybble_tensors** results);

/* ---- Images ---- */

typedef enum nybble_pixel_format {
  NYBBLE_RGB = 0,
  NYBBLE_BGR = 1,
  NYBBLE_RGBA = 2,
  NYBBLE_BGRA = 3,
  NYBBLE_GREY = 4,
  NYBBLE_NV12 = 5,
  NYBBLE_NV21 = 6,
  NYBBLE_I420 = 7
} nybble_pixel_format;

/* The first two have video's limited range, and the last is BT.601 with the full one. */
typedef enum nybble_yuv_colors { NYBBLE_BT601 = 0, NYBBLE_BT709 = 1, NYBBLE_JPEG_COLORS = 2 } nybble_yuv_colors;

/* A JPEG, PNG or WebP by its `path`; or else by its `bytes`; or else a camera's frame. Leave the rest zero. */
typedef struct nybble_image {
  const char* path;
  const void* bytes;
  size_t size;
  int32_t format; /* A nybble_pixel_format. */
  int32_t colors; /* A nybble_yuv_colors. */
  int64_t width;
  int64_t height;
  const uint8_t* planes[3]; /* One that is NULL starts where the one before it ends. */
  int64_t strides[3];       /* In bytes. For the first plane 0 means no padding, and the others follow from that one. */
} nybble_image;

/* Gives "pixels", uint8 [height, width, 3] in RGB, and upright. */
NYBBLE_API nybble_status nybble_decode_image(const nybble_image* image, nybble_tensors** results);
/* Gives first the model's input of this name, or its first if that is NULL, and then "placement": float64 left, top,
 * scale_x and scale_y, by which a point (x, y) of the image is at (left + x * scale_x, top + y * scale_y) in it. */
NYBBLE_API nybble_status nybble_prepare_image(const nybble_model* model, const char* input, const nybble_image* image,
                                              const nybble_options* options, nybble_tensors** results);
/* Gives "vectors", float32 [count, dimensions]. */
NYBBLE_API nybble_status nybble_embed_images(const nybble_model* model, const nybble_image* images, size_t count,
                                             const nybble_options* options, nybble_tensors** results);
/* As nybble_chat_json. Each part {"type": "image"} takes the next of the images. */
NYBBLE_API nybble_status nybble_chat_images(const nybble_model* model, const char* messages, const nybble_image* images,
                                            size_t count, const nybble_options* options, nybble_piece_callback on_piece,
                                            void* context, nybble_generation** generation);

/* ---- Labels ---- */

typedef struct nybble_labels nybble_labels;

typedef struct nybble_label {
  const char* label;
  float score;
  int64_t index;
  /* Only of an entity: its text, and where that starts and ends, in Unicode characters. Otherwise both are -1. */
  const char* text;
  int64_t start;
  int64_t end;
} nybble_label;

NYBBLE_API nybble_status nybble_classify(const nybble_model* model, const char* const* texts, size_t count,
                                         const nybble_options* options, nybble_labels** labels);
NYBBLE_API nybble_status nybble_classify_images(const nybble_model* model, const nybble_image* images, size_t count,
                                                const nybble_options* options, nybble_labels** labels);
/* Of one text or image: the best first, or entities in their order. Past the last, it gives NULL. */
NYBBLE_API const nybble_label* nybble_labels_at(const nybble_labels* labels, size_t item, size_t rank);
/* Whether that text was cut to fit the model. */
NYBBLE_API int nybble_labels_truncated(const nybble_labels* labels, size_t item);
NYBBLE_API void nybble_labels_free(nybble_labels* labels);

/* ---- Speech ---- */

typedef struct nybble_transcript nybble_transcript;

/* An audio file by its `path`; or else by its `bytes`; or else `count` samples from -1 to 1, with the channels of one
 * moment side by side. Leave the rest zero. */
typedef struct nybble_audio {
  const char* path;
  const void* bytes;
  size_t size;
  const float* samples;
  size_t count;
  int64_t rate;     /* 0 is 16,000. */
  int64_t channels; /* 0 is 1. */
} nybble_audio;

/* Times are in seconds. */
typedef struct nybble_segment {
  double start;
  double end;
  const char* text;
} nybble_segment;

/* Gets each segment as it is heard. Returning other than 0 ends the call with NYBBLE_CANCELLED. */
typedef int (*nybble_segment_callback)(void* context, const nybble_segment* segment);

/* `on_segment` may be NULL. */
NYBBLE_API nybble_status nybble_transcribe(const nybble_model* model, const nybble_audio* audio,
                                           const nybble_options* options, nybble_segment_callback on_segment,
                                           void* context, nybble_transcript** transcript);
NYBBLE_API const char* nybble_transcript_text(const nybble_transcript* transcript);
/* Empty if there was no speech, or the model does not say. */
NYBBLE_API const char* nybble_transcript_language(const nybble_transcript* transcript);
NYBBLE_API const nybble_segment* nybble_transcript_segments(const nybble_transcript* transcript, size_t* count);
/* As subtitles. */
NYBBLE_API const char* nybble_transcript_srt(const nybble_transcript* transcript);
NYBBLE_API const char* nybble_transcript_vtt(const nybble_transcript* transcript);
NYBBLE_API void nybble_transcript_free(nybble_transcript* transcript);

/* ---- The server ---- */

typedef struct nybble_server nybble_server;

/* Runs `nybble serve` on threads of its own, and returns once the first model is loaded. */
NYBBLE_API nybble_status nybble_server_start(const char* const* models, size_t count, const nybble_options* options,
                                             nybble_server** server);
NYBBLE_API int nybble_server_port(const nybble_server* server);
/* Takes no new request, and waits for those that are open. Freeing it drops them instead. */
NYBBLE_API nybble_status nybble_server_drain(nybble_server* server);
NYBBLE_API void nybble_server_free(nybble_server* server);

/* ---- The kernels alone ----
 * nybble/ops.h gives the types and shapes, and says which tensors may be NULL. Of the options, these use "threads" and
 * "isa", and a new matrix also "bits", "group", "symmetric" and "precision". */

NYBBLE_API nybble_status nybble_matrix_from_floats(const nybble_tensor* weights, const nybble_options* options,
                                                   nybble_matrix** matrix);
NYBBLE_API nybble_status nybble_matrix_from_codes(const nybble_tensor* codes, const nybble_tensor* scales,
                                                  const nybble_tensor* zeros, const nybble_options* options,
                                                  nybble_matrix** matrix);
NYBBLE_API void nybble_matrix_free(nybble_matrix* matrix);

typedef struct nybble_window {
  int64_t strides[2];
  int64_t pads[4]; /* Top, left, bottom, right. */
  int64_t dilations[2];
  int64_t groups;
  int32_t channels_last;
} nybble_window;

NYBBLE_API nybble_status nybble_linear(const nybble_tensor* x, const nybble_matrix* weights, const nybble_tensor* bias,
                                       const nybble_tensor* y, const nybble_options* options);
/* With no window, strides, dilations and groups are 1, there is no padding, and channels come first. */
NYBBLE_API nybble_status nybble_conv2d(const nybble_tensor* x, const nybble_matrix* weights, const nybble_tensor* bias,
                                       const nybble_window* window, const nybble_tensor* y,
                                       const nybble_options* options);
NYBBLE_API nybble_status nybble_gather(const nybble_matrix* weights, const nybble_tensor* indices,
                                       const nybble_tensor* y, const nybble_options* options);

/* The norms work along the last axis. */
NYBBLE_API nybble_status nybble_layer_norm(const nybble_tensor* x, const nybble_tensor* scale,
                                           const nybble_tensor* bias, float epsilon, const nybble_tensor* y,
                                           const nybble_tensor* mean, const nybble_tensor* inverse_deviation,
                                           const nybble_options* options);
NYBBLE_API nybble_status nybble_layer_norm_backward(const nybble_tensor* dy, const nybble_tensor* x,
                                                    const nybble_tensor* scale, const nybble_tensor* mean,
                                                    const nybble_tensor* inverse_deviation, const nybble_tensor* dx,
                                                    const nybble_tensor* dscale, const nybble_tensor* dbias,
                                                    const nybble_options* options);
NYBBLE_API nybble_status nybble_rms_norm(const nybble_tensor* x, const nybble_tensor* scale, const nybble_tensor* bias,
                                         float epsilon, const nybble_tensor* y, const nybble_tensor* inverse_deviation,
                                         const nybble_options* options);
NYBBLE_API nybble_status nybble_rms_norm_backward(const nybble_tensor* dy, const nybble_tensor* x,
                                                  const nybble_tensor* scale, const nybble_tensor* inverse_deviation,
                                                  const nybble_tensor* dx, const nybble_tensor* dscale,
                                                  const nybble_tensor* dbias, const nybble_options* options);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming, performance-enum-size) */

#endif
