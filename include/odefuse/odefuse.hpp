// odefuse for the CPU. <odefuse/odefuse.cuh> adds the CUDA backend, and odefuse/interop has the adapters.
#pragma once

#include "odefuse/io/progress_bar.hpp"
#include "odefuse/io/read_table.hpp"
#include "odefuse/io/write_results.hpp"
#include "odefuse/solve/gradient.hpp"
#include "odefuse/solve/inline.hpp"
#include "odefuse/solve/prepare.hpp"
#include "odefuse/solve/reduce.hpp"
#include "odefuse/solve/solve.hpp"
#include "odefuse/tables/array.hpp"
#include "odefuse/tables/bank.hpp"
#include "odefuse/tables/table_2d.hpp"
