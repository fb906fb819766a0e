// Makes the call that XLA would make on a GPU. Standard input has max_steps, must_succeed, and then for the
// operands and for the results their count and each one's bytes, rank and shape. The data are in the files
// operand0, result0 and so on.
#pragma once

#include <fstream>
#include <iostream>
#include <list>

#include "device.cuh"

template <class Problem>
int drive() {
  namespace bridge = odefuse::detail::bridge;
  std::list<std::shared_ptr<void>> blocks;
  const auto allocate = [&](std::size_t bytes) {
    void* block = nullptr;
    if (cudaMalloc(&block, bytes + 1) != cudaSuccess) throw std::bad_alloc();
    return blocks.emplace_back(block, cudaFree).get();
  };
  cudaStream_t stream = nullptr;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  bridge::Call call{};
  std::cin >> call.max_steps >> call.must_succeed;
  std::list<std::string> contents;
  for (auto* buffers : {&call.operands, &call.results}) {
    std::size_t count = 0;
    std::cin >> count;
    for (std::size_t n = 0, bytes = 0, rank = 0; n < count && std::cin >> bytes >> rank; ++n) {
      auto& buffer = buffers->emplace_back(bridge::Buffer{allocate(bytes), std::vector<std::int64_t>(rank)});
      for (auto& length : buffer.shape) std::cin >> length;
      std::string& content = contents.emplace_back(bytes, '\x55');
      if (buffers == &call.operands)
        std::ifstream("operand" + std::to_string(n)).read(content.data(), std::ssize(content));
      cudaMemcpyAsync(buffer.data, content.data(), bytes, cudaMemcpyHostToDevice, stream);
    }
  }
  const std::size_t before = blocks.size();
  bridge::DeviceMemory memory(stream, allocate);
  bridge::Run<Problem, bridge::DeviceMemory>(call, memory)();
  auto content = std::next(contents.begin(), std::ssize(call.operands));
  for (std::size_t n = 0; n < call.results.size(); ++n, ++content) {
    cudaMemcpy(content->data(), call.results[n].data, content->size(), cudaMemcpyDeviceToHost);
    std::ofstream("result" + std::to_string(n)) << *content;
  }
  return blocks.size() > before ? 0 : 1;  // The workspace must come from the caller.
}
