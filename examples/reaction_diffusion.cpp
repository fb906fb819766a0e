// Chemistry in every cell at every time step, by operator splitting: with `advance`, and in an OpenMP loop.
#include "brusselator.hpp"

namespace {

void diffuse(std::vector<double>& field, double dt) {
  const std::vector<double> before = field;
  for (int i = 0; i < species * cell_count; ++i) field[i] = diffused(before.data(), i, dt);
}

std::vector<double> with_advance(int steps) {
  const double dt = duration / steps;
  std::vector<double> field = initial_field();
  std::vector<double> step(cell_count, 0);
  std::vector<of::Status> status(cell_count);

  const auto chemistry = of::prepare<Cell>(Reactions{}, of::Rodas5P{}, of::Adaptive{.rtol = 1e-7});
  const of::Cells<double> cells{
      .count = cell_count,
      .y = {field, 1, cell_count},  // the strides between cells and between components
      .p = {&supply, 0},
      .step = step,
      .status = status,
  };
  for (int n = 0; n < steps; ++n) {
    diffuse(field, dt / 2);
    if (!chemistry.advance(n * dt, (n + 1) * dt, cells).ok()) std::exit(1);
    diffuse(field, dt / 2);
  }
  return field;
}

std::vector<double> with_openmp(int steps) {
  const double dt = duration / steps;
  std::vector<double> field = initial_field();
  std::vector<double> step(cell_count, 0);
  int failed = 0;
  for (int n = 0; n < steps; ++n) {
    diffuse(field, dt / 2);
#pragma omp parallel for reduction(+ : failed)
    for (int i = 0; i < cell_count; ++i) {
      Cell cell{.t0 = n * dt, .t1 = (n + 1) * dt, .p = {supply}};
      for (int k = 0; k < species; ++k) cell.y0[k] = field[k * cell_count + i];
      of::Adaptive control{.rtol = 1e-7};
      if (step[i] > 0) control.first_step = step[i];
      const auto end = of::solve_inline(Reactions{}, cell, of::Rodas5P{}, control);
      for (int k = 0; k < species; ++k) field[k * cell_count + i] = end.y[k];
      step[i] = end.next_step;
      failed += end.ok() ? 0 : 1;
    }
    diffuse(field, dt / 2);
  }
  if (failed > 0) std::exit(1);
  return field;
}

/// A system of any size, with its analysis prepared and its workspace the caller's.
void with_a_prepared_analysis() {
  const Cell cell{.t0 = 0, .t1 = 1, .y0 = {1, supply, supply}, .p = {supply}};

  const auto prepared = of::prepare<Cell>(Reactions{}, of::Rodas5P{}, of::Cpu{.threads = 1});
  const auto solver = prepared.inline_solver();
  std::vector<char> workspace(solver.workspace_bytes());  // one for each thread
  const auto end = solver.solve(cell, workspace.data(), workspace.size());

  if (!(std::abs(end.y[0] - 1) < 1e-3)) std::exit(1);  // It starts at the steady state.
}

}  // namespace

int main() {
  compare_with_unsplit("advance", with_advance);
  compare_with_unsplit("OpenMP", with_openmp);
  with_a_prepared_analysis();
}
