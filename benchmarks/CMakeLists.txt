option(ODEFUSE_PEERS "Build the CPU benchmarks, with odeint, CVODE and GSL" ON)

if(ODEFUSE_PEERS)
  find_package(GSL REQUIRED)
  find_path(boost_include_dir boost/numeric/odeint.hpp REQUIRED)
  find_library(cvode_library sundials_cvode REQUIRED)
  find_library(sundials_core_library sundials_core)  # from SUNDIALS 7 on

  add_executable(throughput ours_small.cpp ours_boltzmann.cpp studies.cpp peer_odeint.cpp peer_gsl.cpp peer_cvode.cpp)
  target_include_directories(throughput SYSTEM PRIVATE ${boost_include_dir})
  target_link_libraries(throughput PRIVATE odefuse_development benchmark::benchmark_main GSL::gsl ${cvode_library}
                                           $<$<BOOL:${sundials_core_library}>:${sundials_core_library}>)
endif()
