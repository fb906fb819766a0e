// A libFuzzer target: any bytes give a table that can be read anywhere, or a message that names the file.
#include <cstdlib>
#include <string_view>

#include "odefuse/cpu/backend.hpp"
#include "odefuse/io/read_table.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const unsigned char* data, std::size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  const odefuse::Columns choices[] = {
      {}, {"x", "y"}, {2, 0}, {}, odefuse::Columns{}.skip_lines(1).decimal_mark('.')};
  try {
    const auto table = odefuse::detail::parse_table<double, 1>(
        "input", bytes, static_cast<odefuse::Interpolation>(size % 4), choices[size % 5]);
    for (const double x : {-1e308, -1.0, 0.0, 0.5, 3.0, 1e308}) {
      const volatile double value = table.view(odefuse::Cpu{})(x)[0];
      (void)value;
    }
  } catch (const std::invalid_argument& error) {
    if (!std::string_view(error.what()).starts_with("odefuse: input")) std::abort();
  }
  return 0;
}
