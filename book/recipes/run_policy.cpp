// Print the action for one raw observation: ./run_policy 0.6 0.8 -1.5
// For a Dict, give the values of each key in turn.
#include <onnxruntime_cxx_api.h>

#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

int main(int argc, char** argv) try {
  std::vector<float> obs;
  for (int i = 1; i < argc; ++i) obs.push_back(std::stof(argv[i]));

  // Do this once, at start-up. The tensors point into obs.
  Ort::Env env;
  Ort::Session session(env, ORT_TSTR("policy.onnx"), Ort::SessionOptions{});
  auto cpu = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  const std::vector<std::string> keys = session.GetInputNames();
  std::vector<const char*> names;
  std::vector<Ort::Value> inputs;
  size_t used = 0;
  for (size_t i = 0; i < keys.size(); ++i) {
    auto type = session.GetInputTypeInfo(i);
    auto shape = type.GetTensorTypeAndShapeInfo().GetShape();
    shape[0] = 1;  // a batch of one
    size_t size = 1;
    for (int64_t length : shape) size *= length;
    if (used + size > obs.size()) throw std::runtime_error("Too few values");
    names.push_back(keys[i].c_str());
    inputs.push_back(Ort::Value::CreateTensor(cpu, obs.data() + used, size,
                                              shape.data(), shape.size()));
    used += size;
  }
  if (used < obs.size()) throw std::runtime_error("Too many values");

  // Do this at every step, after you write the new readings into obs.
  const char* output = "action";
  auto outputs = session.Run(Ort::RunOptions{}, names.data(), inputs.data(),
                             inputs.size(), &output, 1);
  auto action = outputs[0].GetTensorTypeAndShapeInfo();
  for (size_t i = 0; i < action.GetElementCount(); ++i) {
    switch (action.GetElementType()) {
      case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT:
        std::cout << outputs[0].GetTensorData<float>()[i] << "\n";
        break;
      case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64:
        std::cout << outputs[0].GetTensorData<int64_t>()[i] << "\n";
        break;
      default:
        throw std::runtime_error("The action is neither float nor int64");
    }
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
