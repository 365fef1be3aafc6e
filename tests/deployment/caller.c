// Uses a compiled model through ONNX Runtime's C API alone, in the folder that has fast.onnx,
// fast.so, x.bin and y.bin. It takes the path of libonnxruntime.so, and prints the bytes of heap and
// of mappings that 200 loads and unloads have left behind.

#include <dlfcn.h>
#include <malloc.h>
#include <math.h>
#include <onnxruntime_c_api.h>
#include <pthread.h>
#include <stdio.h>

enum { kCallers = 8, kCalls = 20, kLoads = 200, kWarmUp = 20, kMostFloats = 1 << 16 };

static const OrtApi* api;
static OrtEnv* environment;
static OrtMemoryInfo* memory;
static float x[kMostFloats], y[kMostFloats];
static size_t x_count, y_count;

static void fail(const char* why) {
  fprintf(stderr, "%s\n", why);
  exit(1);
}

static void check(OrtStatus* status) {
  if (status) fail(api->GetErrorMessage(status));
}

static size_t read_floats(const char* name, float* floats) {
  FILE* file = fopen(name, "rb");
  const size_t count = fread(floats, sizeof(float), kMostFloats, file);
  fclose(file);
  return count;
}

static OrtSession* load(void) {
  OrtSessionOptions* options;
  OrtSession* session;
  check(api->CreateSessionOptions(&options));
  check(api->SetIntraOpNumThreads(options, 2));
  check(api->RegisterCustomOpsLibrary_V2(options, "./fast.so"));
  check(api->CreateSession(environment, "fast.onnx", options, &session));
  api->ReleaseSessionOptions(options);
  return session;
}

static void run(OrtSession* session) {
  const int64_t shape[] = {1, 32, 24, 24};
  const char* names[] = {"x", "y"};
  OrtValue *input, *output = NULL;
  float* actual;
  check(api->CreateTensorWithDataAsOrtValue(memory, x, sizeof(float) * x_count, shape, 4,
                                            ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &input));
  check(api->Run(session, NULL, names, (const OrtValue**)&input, 1, names + 1, 1, &output));
  check(api->GetTensorMutableData(output, (void**)&actual));
  for (size_t i = 0; i < y_count; ++i) {
    if (!(fabsf(actual[i] - y[i]) < 1e-4f)) fail("an output is wrong");
  }
  api->ReleaseValue(input);
  api->ReleaseValue(output);
}

static void* call_often(void* session) {
  for (int i = 0; i < kCalls; ++i) run(session);
  return NULL;
}

static long heap_bytes(void) { return mallinfo2().uordblks + mallinfo2().hblkhd; }

static long mapped_bytes(void) {
  long pages = 0;
  FILE* file = fopen("/proc/self/statm", "r");
  if (fscanf(file, "%ld", &pages) != 1) fail("there is no statm");
  fclose(file);
  return pages * 4096;
}

int main(int argc, char** argv) {
  const OrtApiBase* (*base)(void) = dlsym(dlopen(argv[1], RTLD_NOW), "OrtGetApiBase");
  api = base()->GetApi(17);
  x_count = read_floats("x.bin", x);
  y_count = read_floats("y.bin", y);
  check(api->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "caller", &environment));
  check(api->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &memory));

  OrtSession* shared = load();
  pthread_t callers[kCallers];
  for (int i = 0; i < kCallers; ++i) pthread_create(callers + i, NULL, call_often, shared);
  for (int i = 0; i < kCallers; ++i) pthread_join(callers[i], NULL);
  api->ReleaseSession(shared);

  long heap = 0, mapped = 0;
  for (int i = -kWarmUp; i < kLoads; ++i) {
    if (i == 0) heap = heap_bytes(), mapped = mapped_bytes();
    OrtSession* session = load();
    run(session);
    api->ReleaseSession(session);
    if (dlopen("./fast.so", RTLD_NOW | RTLD_NOLOAD)) fail("the library stays loaded");
  }
  printf("%ld %ld\n", heap_bytes() - heap, mapped_bytes() - mapped);
  api->ReleaseMemoryInfo(memory);
  api->ReleaseEnv(environment);
}
