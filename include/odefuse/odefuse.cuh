// odefuse with the CUDA backend, `odefuse::Cuda`. Compile with nvcc.
#pragma once

#include "odefuse/cuda/runtime.cuh"
#include "odefuse/odefuse.hpp"
