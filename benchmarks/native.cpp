// The timing loops of native.py. Each call is timed on its own, with its arguments ready made.
#include <chrono>
#include <cstdint>
#include <vector>

template <class Call>
void time_each(int64_t count, double* seconds, Call call) {
  for (int64_t i = 0; i < count; ++i) {
    const auto start = std::chrono::steady_clock::now();
    call(i);
    seconds[i] = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
}

struct Arguments {
  int64_t objects;
  const void *inputs, *outputs;
};

extern "C" int time_library(int (*run_on)(const char*, int64_t, const void*, const void*, void*), const char* cpu,
                            const Arguments* calls, void* workspace, int64_t count, double* seconds) {
  int status = 0;
  time_each(count, seconds,
            [&](int64_t i) { status |= run_on(cpu, calls[i].objects, calls[i].inputs, calls[i].outputs, workspace); });
  return status;
}

#if __has_include(<onnxruntime_cxx_api.h>)
#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

struct Tensor {
  const char* name;
  void* values;
  int64_t bytes, type;
  const int64_t* shape;
  int64_t rank;
};

// Each call has `inputs` tensors and then `outputs`, which are preallocated, as ours are.
extern "C" void time_onnxruntime(const OrtApiBase* (*api_base)(), const char* file, const Tensor* tensors,
                                 int64_t inputs, int64_t outputs, int64_t count, double* seconds) {
  Ort::InitApi(api_base()->GetApi(ORT_API_VERSION));
  Ort::Env environment(ORT_LOGGING_LEVEL_ERROR);
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1).SetInterOpNumThreads(1).SetGraphOptimizationLevel(ORT_ENABLE_ALL);
  Ort::Session session(environment, file, options);
  const auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  std::vector<Ort::Value> values;
  std::vector<const char*> names;
  for (const Tensor* t = tensors; t < tensors + count * (inputs + outputs); ++t) {
    const auto type = static_cast<ONNXTensorElementDataType>(t->type);
    values.push_back(Ort::Value::CreateTensor(memory, t->values, t->bytes, t->shape, t->rank, type));
    names.push_back(t->name);
  }
  const Ort::RunOptions run;
  for (int round = 0; round < 2; ++round) {  // The first warms it up.
    time_each(count, seconds, [&](int64_t i) {
      Ort::Value* first = &values[i * (inputs + outputs)];
      session.Run(run, &names[0], first, inputs, &names[inputs], first + inputs, outputs);
    });
  }
}
#endif
