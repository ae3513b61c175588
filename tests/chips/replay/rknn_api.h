// A stand-in for librknnrt, with just the names that docs/rockchip.md uses. They and their types are Rockchip's; the
// structs' layouts are not. The outputs come from files, in which rockchip.py has put those of Rockchip's simulator.
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { RKNN_SUCC };
typedef enum { RKNN_QUERY_INPUT_ATTR = 1, RKNN_QUERY_OUTPUT_ATTR } rknn_query_cmd;
typedef enum { RKNN_TENSOR_INT8 = 2, RKNN_TENSOR_UINT8 } rknn_tensor_type;
typedef enum { RKNN_TENSOR_NCHW, RKNN_TENSOR_NHWC } rknn_tensor_format;
typedef uint64_t rknn_context;

typedef struct {
  uint32_t index, n_elems;
  int32_t zp;
  float scale;
  rknn_tensor_type type;
  rknn_tensor_format fmt;
} rknn_tensor_attr;

typedef struct {
  uint32_t index, size;
  void* buf;
  rknn_tensor_type type;
  rknn_tensor_format fmt;
} rknn_input;

typedef struct {
  uint32_t index;
  uint8_t want_float;
  void* buf;
} rknn_output;

// Tensor 0 is the input. Each file holds n_elems, zp and scale, and then the bytes, which the caller frees.
static void* replay(uint32_t tensor, rknn_tensor_attr* attr) {
  char path[32];
  snprintf(path, sizeof path, "%u.tensor", tensor);
  FILE* file = fopen(path, "rb");
  if (!file || fread(&attr->n_elems, 4, 1, file) + fread(&attr->zp, 4, 1, file) + fread(&attr->scale, 4, 1, file) != 3)
    abort();
  void* bytes = malloc(attr->n_elems);
  if (fread(bytes, 1, attr->n_elems, file) != attr->n_elems) abort();
  fclose(file);
  attr->type = RKNN_TENSOR_INT8;
  attr->fmt = tensor == 0 ? RKNN_TENSOR_NHWC : RKNN_TENSOR_NCHW;
  return bytes;
}

static int rknn_init(rknn_context* context, void* path, uint32_t size, uint32_t flags, void* more) {
  FILE* file = fopen(path, "rb");
  *context = 1;
  return file ? fclose(file) : -1;
}

static int rknn_query(rknn_context context, rknn_query_cmd command, void* info, uint32_t size) {
  rknn_tensor_attr* attr = info;
  free(replay(attr->index + (command == RKNN_QUERY_OUTPUT_ATTR), attr));
  return RKNN_SUCC;
}

static int rknn_outputs_get(rknn_context context, uint32_t count, rknn_output outputs[], void* more) {
  for (uint32_t i = 0; i < count; ++i) outputs[i].buf = replay(outputs[i].index + 1, &(rknn_tensor_attr){0});
  return RKNN_SUCC;
}

static int rknn_outputs_release(rknn_context context, uint32_t count, rknn_output outputs[]) {
  for (uint32_t i = 0; i < count; ++i) free(outputs[i].buf);
  return RKNN_SUCC;
}

static int rknn_inputs_set(rknn_context context, uint32_t count, rknn_input inputs[]) { return RKNN_SUCC; }
static int rknn_run(rknn_context context, void* more) { return RKNN_SUCC; }
static int rknn_destroy(rknn_context context) { return RKNN_SUCC; }
