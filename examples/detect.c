/* From an image to printed detections, with the parts of a one-stage detector. README.md says how to build it.
 *
 * ONNX Runtime runs the network part here. On a board, the chip's SDK replaces it; the rest is the same. */
#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "detector_host.h"

enum { HEADS = sizeof(detector_part1_inputs) / sizeof(float*) };

static const OrtApi* ort;

static void fail(const char* message) {
  fprintf(stderr, "detect: %s\n", message);
  exit(1);
}

static void check(OrtStatus* status) {
  if (status) fail(ort->GetErrorMessage(status));
}

/* Stretches a binary PPM file to [3, height, width], from 0 to 1. `scale` converts back to the file's pixels. */
static void read_image(const char* path, float* planes, long height, long width, float scale[2]) {
  FILE* file = fopen(path, "rb");
  long columns = 0, rows = 0, white = 0;
  if (!file || fscanf(file, "P6 %5ld %5ld %3ld%*c", &columns, &rows, &white) != 3 || columns < 1 || rows < 1 ||
      white != 255)
    fail("the image must be a binary PPM file of 8 bits, without comments");
  unsigned char* pixels = malloc((size_t)(3 * columns * rows));
  if (!pixels || fread(pixels, 3, (size_t)(columns * rows), file) != (size_t)(columns * rows))
    fail("the image is truncated");
  for (long channel = 0; channel < 3; ++channel) {
    for (long y = 0; y < height; ++y) {
      for (long x = 0; x < width; ++x)
        *planes++ = (float)pixels[3 * (y * rows / height * columns + x * columns / width) + channel] / 255;
    }
  }
  scale[0] = (float)columns / (float)width;
  scale[1] = (float)rows / (float)height;
  free(pixels);
  fclose(file);
}

/* Leaves a pointer to each of the network's outputs in `heads`. */
static void run_network(const char* network, const char* image, void* heads[HEADS], float scale[2]) {
  OrtEnv* environment;
  OrtSession* session;
  OrtAllocator* allocator;
  ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
  check(ort->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "detect", &environment));
  check(ort->DisableTelemetryEvents(environment));
  check(ort->CreateSession(environment, network, NULL, &session));
  check(ort->GetAllocatorWithDefaultOptions(&allocator));

  OrtTypeInfo* type;
  const OrtTensorTypeAndShapeInfo* tensor_type;
  OrtValue *input, *outputs[HEADS] = {NULL};
  int64_t shape[4];
  void* planes;
  check(ort->SessionGetInputTypeInfo(session, 0, &type));
  check(ort->CastTypeInfoToTensorInfo(type, &tensor_type));
  check(ort->GetDimensions(tensor_type, shape, 4));
  check(ort->CreateTensorAsOrtValue(allocator, shape, 4, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &input));
  check(ort->GetTensorMutableData(input, &planes));
  read_image(image, planes, shape[2], shape[3], scale);

  char *input_name, *output_names[HEADS];
  check(ort->SessionGetInputName(session, 0, allocator, &input_name));
  for (size_t i = 0; i < HEADS; ++i) check(ort->SessionGetOutputName(session, i, allocator, &output_names[i]));
  check(ort->Run(session, NULL, (const char* const*)&input_name, (const OrtValue* const*)&input, 1,
                 (const char* const*)output_names, HEADS, outputs));
  for (size_t i = 0; i < HEADS; ++i) check(ort->GetTensorMutableData(outputs[i], &heads[i]));
}

int main(int argc, char** argv) {
  static uint64_t workspace[DETECTOR_PART1_WORKSPACE_BYTES / 8];
  static float boxes[DETECTOR_PART1_BOXES_ELEMENTS], scores[DETECTOR_PART1_SCORES_ELEMENTS];
  static int64_t labels[DETECTOR_PART1_LABELS_ELEMENTS];
  int32_t found = 0;
  if (argc != 3) fail("usage: detect NETWORK.onnx IMAGE.ppm");

  void* heads[HEADS];
  float scale[2];
  run_network(argv[1], argv[2], heads, scale);

  /* The host part takes the network's outputs in their own order. */
  detector_part1_inputs in;
  memcpy(&in, heads, sizeof in);
  const detector_part1_outputs out = {.boxes = boxes, .scores = scores, .labels = labels, .num_detections = &found};
  detector_part1(&in, &out, workspace);

  for (int32_t row = 0; row < found; ++row) {
    const float* box = boxes + 4 * row;
    printf("class %d  score %.3f  box %.1f %.1f %.1f %.1f\n", (int)labels[row], scores[row], box[0] * scale[0],
           box[1] * scale[1], box[2] * scale[0], box[3] * scale[1]);
  }
  return 0;
}
