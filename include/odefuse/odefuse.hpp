/// @mainpage
/// `<odefuse/odefuse.hpp>` is odefuse for the CPU. `<odefuse/odefuse.cuh>` adds the CUDA backend, and
/// `odefuse/interop` has the adapters for Eigen, MPI and XLA.
///
/// Start at odefuse::ensemble_solve. The namespace @ref odefuse lists every function, option and type, and
/// @ref maths those for a right-hand side. The macros are #ODEFUSE_HD, #ODEFUSE_VERSION and
/// #ODEFUSE_XLA_HANDLER.
///
/// Names in `odefuse::detail` may change in any version, so hold options and solvers in `auto`.

/// @namespace odefuse
/// Everything public. The manual shortens it, with `namespace of = odefuse;`.

/// @namespace odefuse::unspecified
/// Types whose members are public, but not their names.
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
