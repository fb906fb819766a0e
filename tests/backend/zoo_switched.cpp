#include "tests/support/zoo_dispatch.hpp"

namespace {

template <int Index>
struct Parameter {
  ODEFUSE_HD double operator()(const ZooIvp<double>& ivp) const { return ivp.p[Index]; }
};

}  // namespace

template <>
of::Result<double, 3> solve_zoo_switched<ThisTag>(Method stiff, const ZooCall<>& call) {
  const auto solve = [&](auto early, auto late) {
    return solve_call(call, of::switch_at(early, Parameter<0>{}, late), call.steps, backend(call.threads));
  };
  if (stiff == Method::kvaerno5) return solve(of::Kvaerno5{}, of::Tsit5{});
#if !defined(ODEFUSE_TEST_UNRUN)
  if (stiff == Method::rodas3) return solve(of::Rodas3{}, of::Tsit5{});
  if (stiff == Method::rodas5p) return solve(of::Rodas5P{}, of::Vern7{});
#endif
  return solve(of::Kvaerno3{}, of::switch_at(of::Vern9{}, Parameter<1>{}, of::Tsit5{}));
}
