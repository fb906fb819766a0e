#include "tests/support/this_backend.hpp"

bool OnCuda::available() { return of::Cuda::devices() > 0; }
