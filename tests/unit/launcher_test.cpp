// What the CUDA backend's launcher does with a device's memory, seen on an emulated one.
#include <thread>

#include "odefuse/odefuse.hpp"
#include "problems/cosmology.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/emulated_gpu.hpp"

namespace launcher_test {

namespace b = problems::boltzmann;

/// Stands in for a `thrust::device_vector`.
template <class X>
struct DeviceVector {
  struct Pointer {
    X* raw;
    X* get() const { return raw; }
  };
  std::vector<X>* items;
  Pointer data() const { return {items->data()}; }
  std::size_t size() const { return items->size(); }
};

class Launcher : public testing::Test {
 protected:
  template <class Range, class... Options>
  auto solve(const Range& ivps, const Options&... options) const {
    return of::ensemble_solve(equations_, ivps, switched_, steps_, times_, options...);
  }
  template <class Solver>
  of::MemoryPlan plan(const Solver& solver, const EmulatedGpu& gpu) const {
    return of::memory_plan(equations_, modes_, solver, steps_, times_, gpu);
  }

  b::Cosmology cosmology_;
  std::vector<b::Mode<>> modes_ = cosmology_.modes(std::vector(150, 1e-3));
  b::Equations equations_ = cosmology_.equations(EmulatedGpu{});
  decltype(of::switch_at(of::Kvaerno5{}, 0.0, of::Tsit5{})) switched_ =
      of::switch_at(of::Kvaerno5{}, -7.3, of::Tsit5{});
  of::Adaptive steps_{.rtol = 1e-2, .atol = 1e-3};
  decltype(of::save_at({0.0})) times_ = of::save_at(b::save_times(20));
};

TEST_F(Launcher, PlanIsWhatTheSolveAllocatesAndCopiesOverlapKernels) {
  const auto whole = solve(modes_, EmulatedGpu{});
  for (const std::size_t limit : {0, 1'750'000, 870'000}) {
    const EmulatedGpu gpu{.memory_limit = limit};
    const of::MemoryPlan planned = plan(switched_, gpu);
    const std::size_t tables = EmulatedGpu::ledger().bytes;
    EmulatedGpu::ledger() = {.bytes = tables};
    const auto r = solve(modes_, gpu);
    EXPECT_EQ(EmulatedGpu::ledger().peak_bytes - tables, planned.workspace_bytes);
    EXPECT_EQ(EmulatedGpu::ledger().bytes, tables);
    EXPECT_EQ(EmulatedGpu::ledger().launches, planned.chunks);
    EXPECT_EQ(EmulatedGpu::ledger().overlapped_copies > 0, limit > 0);
    EXPECT_TRUE(limit == 0 ? planned.chunks == 1 : planned.workspace_bytes <= limit);
    EXPECT_TRUE(same_bits(r.values().data(), whole.values().data(), r.values().size()));
  }
}

TEST_F(Launcher, SwitchNeedsTheScratchOfItsLargerLegOnly) {
  const auto scratch = [&](const auto& solver) {
    for (const auto& item : plan(solver, {}).workspace) {
      if (item.purpose.starts_with("stages")) return item.bytes;
    }
    return std::size_t{0};
  };
  EXPECT_GT(scratch(of::Kvaerno5{}), scratch(of::Tsit5{}));
  EXPECT_EQ(scratch(switched_), scratch(of::Kvaerno5{}));
}

TEST_F(Launcher, DeviceInputsAndOutputsAreUsedInPlace) {
  for (std::size_t i = 0; i < modes_.size(); ++i) modes_[i].y0[b::eta] += static_cast<double>(i);
  const auto expected = solve(modes_, EmulatedGpu{});
  std::vector<of::Vec<double, b::states>> slots(expected.values().size());
  const DeviceVector<b::Mode<>> inputs{&modes_};
  const DeviceVector<of::Vec<double, b::states>> outputs{&slots};
  const auto r = solve(inputs, of::into(outputs), EmulatedGpu{.memory_limit = 820'000});
  EXPECT_TRUE(same_bits(slots.data(), expected.values().data(), slots.size()));
  EXPECT_EQ(r.y_end(149), expected.y_end(149));
  EXPECT_TRUE(mentions(refusal([&] { return r.y(0, 0); }), "device buffer"));
  EXPECT_TRUE(mentions(refusal([&] { return of::memory_plan(equations_, modes_, of::Tsit5{}); }),
                       "use table.view(Cpu{})"));
  EXPECT_TRUE(mentions(refusal([&] { return of::memory_plan(cosmology_.equations(), inputs, of::Tsit5{}); }),
                       "in device memory"));
  EXPECT_TRUE(mentions(refusal([&] {
                         return of::memory_plan(equations_, modes_, of::Tsit5{}, of::save_dense(),
                                                EmulatedGpu{});
                       }),
                       "need a capacity"));
}

TEST_F(Launcher, ResultsStayOnTheDeviceUntilTheyAreRead) {
  modes_[7].t1 = NAN;
  const auto expected = solve(modes_, EmulatedGpu{});
  std::vector<of::Vec<double, b::states>> slots(expected.values().size());
  const DeviceVector<of::Vec<double, b::states>> outputs{&slots};
  const EmulatedGpu::Ledger& ledger = EmulatedGpu::ledger();
  const std::size_t tables = ledger.bytes;
  const auto r = solve(modes_, of::into(outputs), EmulatedGpu{});
  const std::size_t before = ledger.downloaded_bytes;
  EXPECT_FALSE(r.ok());
  EXPECT_EQ(ledger.downloaded_bytes, before);
  const auto read = [&] { EXPECT_EQ(r.y_end(149), expected.y_end(149)); };
  std::thread other(read);
  read();
  other.join();
  EXPECT_EQ(ledger.downloaded_bytes - before, modes_.size() * sizeof(slots[0]));
  EXPECT_EQ(r.summary(), expected.summary());
  EXPECT_GT(ledger.bytes, tables);
  EXPECT_EQ(r.stats(149, 1).accepted, expected.stats(149, 1).accepted);
  EXPECT_EQ(ledger.bytes, tables) << "every column has been read";
}

TEST_F(Launcher, PreparedSolverReusesTheMemoryOfResultsThatAreGone) {
  modes_.resize(2);
  std::vector<of::Vec<double, b::states>> slots(2 * 20UL);
  const DeviceVector<of::Vec<double, b::states>> outputs{&slots};
  const auto prepared = of::prepare<b::Mode<>>(equations_, switched_, steps_, times_, EmulatedGpu{});
  const auto until = [&](double t1) {
    modes_[0].t1 = t1;
    return prepared.solve(modes_, of::into(outputs));
  };
  auto r = until(-9);
  r = until(-8);
  const int allocations = EmulatedGpu::ledger().allocations;
  for (int n = 0; n < 3; ++n) r = until(-7);
  EXPECT_EQ(EmulatedGpu::ledger().allocations, allocations);
  const std::vector kept{until(-6), until(-5), until(-4)};
  EXPECT_EQ(r.stats(0).t_end, -7);
  for (int n = 0; n < 3; ++n) EXPECT_EQ(kept[n].stats(0).t_end, n - 6);
}

TEST_F(Launcher, PreparedSolverKeepsToItsLimitWhereverTheOutputGoes) {
  constexpr std::size_t limit = 1'750'000;
  std::vector<of::Vec<double, b::states>> slots(modes_.size() * 20);
  const DeviceVector<of::Vec<double, b::states>> outputs{&slots};
  EmulatedGpu::ledger() = {.bytes = EmulatedGpu::ledger().bytes};
  const std::size_t tables = EmulatedGpu::ledger().bytes;
  const auto prepared =
      of::prepare<b::Mode<>>(equations_, switched_, steps_, times_, EmulatedGpu{.memory_limit = limit});
  EXPECT_TRUE(prepared.solve(modes_).ok());
  EXPECT_TRUE(prepared.solve(modes_, of::into(outputs)).ok());
  EXPECT_TRUE(prepared.solve(modes_).ok());
  EXPECT_LE(EmulatedGpu::ledger().peak_bytes - tables, limit);
}

TEST_F(Launcher, OnlyTheReducersComeBackUnlessTheyRunOnTheHost) {
  struct Count {
    int slots = 0;
    void add(const of::Vec<double, b::states>& /*y*/) { ++slots; }
    void merge(const Count& other) { slots += other.slots; }
  };
  const auto downloaded = [&](const auto& empty) {
    const std::size_t before = EmulatedGpu::ledger().downloaded_bytes;
    EXPECT_TRUE(
        of::ensemble_reduce(equations_, modes_, switched_, empty, steps_, times_, EmulatedGpu{}).ok());
    return EmulatedGpu::ledger().downloaded_bytes - before;
  };
  const std::size_t values = modes_.size() * 20 * sizeof(of::Vec<double, b::states>);
  EXPECT_LT(downloaded(of::Moments<b::states>{}), values / 10);
  EXPECT_GT(downloaded(Count{}), values);
}

TEST_F(Launcher, PlainPointersAreLookedUpAndMustBeOnTheSolvesGpu) {
  std::vector<of::Vec<double, b::states>> slots(modes_.size() * 20);
  const auto planned = [&](int inputs, int outputs) {
    EmulatedGpu::ledger().spaces = {{modes_.data(), inputs}, {slots.data(), outputs}};
    return of::memory_plan(equations_, modes_, switched_, steps_, times_, of::into(slots), EmulatedGpu{})
        .summary();
  };
  EXPECT_TRUE(mentions(planned(-1, -1), "inputs of a chunk"));
  EXPECT_TRUE(mentions(planned(-1, -1), "saved values of a chunk"));
  EXPECT_FALSE(mentions(planned(0, 0), "inputs of a chunk"));
  EXPECT_FALSE(mentions(planned(0, 0), "saved values of a chunk"));
  EXPECT_TRUE(mentions(refusal([&] { return planned(1, 0); }),
                       "the trajectories are on GPU 1, and the solve runs on GPU 0"));
  EXPECT_TRUE(mentions(refusal([&] { return planned(0, 1); }), "the buffer of into() is on GPU 1"));
  EmulatedGpu::ledger().spaces.clear();
}

TEST_F(Launcher, TableViewMustBeForTheSolvesGpu) {
  const EmulatedGpu second{.device = 1};
  EXPECT_TRUE(mentions(refusal([&] { return plan(switched_, second); }),
                       "a table view for GPU 0, and the solve runs on GPU 1"));
  modes_.resize(1);
  equations_ = cosmology_.equations(second);
  EXPECT_TRUE(solve(modes_, second).ok());
}

TEST_F(Launcher, UploadsWaitForEarlierWorkOnTheCallersStream) {
  modes_.resize(1);
  modes_[0].t1 = NAN;
  EmulatedGpu::ledger().earlier_work = [&] { modes_[0].t1 = -1; };
  EXPECT_EQ(solve(modes_, EmulatedGpu{}).stats(0).t_end, -1);
}

TEST_F(Launcher, RefusalNamesWhatTakesTheMemory) {
  const auto message = [&](const EmulatedGpu& gpu) { return refusal([&] { return plan(switched_, gpu); }); };
  const std::string frames = message({.memory_limit = 1 << 30, .stack_bytes = 2'000'000'000});
  EXPECT_TRUE(mentions(frames, "2000000000 of them are stack frames"));
  EXPECT_TRUE(mentions(frames, "raise Cuda::memory_limit"));
  EXPECT_FALSE(mentions(frames, "save fewer"));
  EXPECT_TRUE(mentions(message({.stack_bytes = 5'000'000'000}), "free some of the GPU's memory"));
  EXPECT_TRUE(mentions(message({.memory_limit = 100'000}), "stages and matrices"));
  times_ = of::save_at(b::save_times(10'000));
  EXPECT_TRUE(mentions(message({.memory_limit = 1'000'000}), "save fewer times"));
}

}  // namespace launcher_test
