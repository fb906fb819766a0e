option(ODEFUSE_PEERS "Build the CPU benchmarks, with odeint, CVODE, IDA and GSL" ON)

if(ODEFUSE_PEERS)
  find_package(GSL REQUIRED)
  find_path(boost_include_dir boost/numeric/odeint.hpp REQUIRED)
  find_library(cvode_library sundials_cvode REQUIRED)
  find_library(ida_library sundials_ida REQUIRED)
  find_library(sundials_core_library sundials_core)  # from SUNDIALS 7 on
  find_library(klu_solver_library sundials_sunlinsolklu REQUIRED)
  find_path(klu_include_dir klu.h PATH_SUFFIXES suitesparse REQUIRED)
  if(NOT has_cantera)
    message(FATAL_ERROR "The benchmarks need an ODEFUSE_PYTHON with cantera. ./dev bench installs it.")
  endif()
  generate_header(mechanism.hpp examples/cantera/make_functor.py gri30.yaml)
  generate_header(large_problems.hpp benchmarks/make_problems.py)

  add_executable(throughput ours_small.cpp ours_mechanisms.cpp ours_gri30.cpp ours_boltzmann.cpp studies.cpp
                            derivatives.cpp embedding.cpp tables.cpp daes.cpp gradients.cpp peer_odeint.cpp peer_gsl.cpp peer_cvode.cpp)
  set_source_files_properties(peer_odeint.cpp PROPERTIES COMPILE_OPTIONS -Wno-deprecated-declarations)  # in uBLAS
  target_include_directories(throughput SYSTEM PRIVATE ${boost_include_dir} ${klu_include_dir} ${generated_dir})
  target_link_libraries(throughput PRIVATE odefuse_development benchmark::benchmark_main GSL::gsl ${cvode_library} ${ida_library}
                                           ${klu_solver_library} $<$<BOOL:${sundials_core_library}>:${sundials_core_library}>)
  foreach(name memory billion)
    add_executable(${name}_benchmark ${name}.cpp)
    target_link_libraries(${name}_benchmark PRIVATE odefuse_development benchmark::benchmark)
  endforeach()
endif()

if(with_cuda)
  add_executable(gpu_benchmark gpu.cu gpu_sweep.cu gpu_boltzmann.cu)
  target_link_libraries(gpu_benchmark PRIVATE odefuse_development benchmark::benchmark)
endif()
