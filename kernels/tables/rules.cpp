#include "tables/rules.hpp"

#include <cstring>
#include <map>
#include <stdexcept>

namespace bytemill {

Rules::Rules(std::string_view bytes) {
  if (bytes.size() - sizeof tables > 1) throw std::invalid_argument("rules are three tables of 256");
  std::memcpy(tables, bytes.data(), sizeof tables);
  if (bytes.size() > sizeof tables) late = bytes.back();
  uint8_t values[3][256] = {};
  std::map<uint32_t, uint8_t> numbers;
  for (int byte = 0; byte < 256; ++byte) {
    const uint32_t all = tables[0][byte] << 16 | tables[1][byte] << 8 | tables[2][byte];
    kinds[byte] = numbers.emplace(all, numbers.size()).first->second;
    for (int place = 0; place < 3; ++place) values[place][kinds[byte]] = tables[place][byte];
    rows = (numbers.size() + 15) / 16;
    if (tables[0][byte]) {
      least_first = std::min<int>(least_first, byte);
      greatest_first = byte;
    }
    if (byte < 128) ascii_rows = rows;
  }
  for (int i = 0; i < 256; ++i) {
    const auto change = [&](const uint8_t* table) { return table[i] ^ (i % 128 < 16 ? 0 : table[i - 16]); };
    kind_changes[i] = change(kinds);
    for (int place = 0; place < 3; ++place) value_changes[place][i] = change(values[place]);
  }
}

}  // namespace bytemill
