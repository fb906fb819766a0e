# What nvcc needs for odefuse. It depends on the consumer's CMake, so it is not part of the exported target.
function(_odefuse_add_cuda_options target)
  set(nvcc "$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>")
  if(CMAKE_VERSION VERSION_LESS 3.25.2)  # which is the first to know nvcc's C++20
    set_property(TARGET ${target} APPEND PROPERTY INTERFACE_COMPILE_OPTIONS "$<BUILD_INTERFACE:$<${nvcc}:-std=c++20>>")
  else()
    set_property(TARGET ${target} APPEND PROPERTY INTERFACE_COMPILE_FEATURES "$<BUILD_INTERFACE:cuda_std_20>")
  endif()
  # nvcc only warns when a functor calls a host function, and then drops the call from the kernel.
  set_property(TARGET ${target} APPEND PROPERTY INTERFACE_COMPILE_OPTIONS
               "$<BUILD_INTERFACE:$<${nvcc}:SHELL:-diag-error 20011$<COMMA>20013$<COMMA>20014$<COMMA>20015>>")
endfunction()

# CMake makes an imported target's headers system headers, in which nvcc says nothing of the calls that it drops.
function(_odefuse_keep_nvcc_diagnostics target)
  if(CMAKE_VERSION VERSION_GREATER_EQUAL 3.25)
    set_property(TARGET ${target} PROPERTY SYSTEM FALSE)
  else()  # which lacks that property, so nvcc gets the folder as a plain option
    set(nvcc "$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>")
    get_target_property(folder ${target} INTERFACE_INCLUDE_DIRECTORIES)
    set_property(TARGET ${target} PROPERTY INTERFACE_INCLUDE_DIRECTORIES "$<$<NOT:${nvcc}>:${folder}>")
    set_property(TARGET ${target} APPEND PROPERTY INTERFACE_COMPILE_OPTIONS "$<${nvcc}:-I${folder}>")
  endif()
endfunction()
