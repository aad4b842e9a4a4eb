// Making and storing the perfect hash of the merges, in which common/merges.hpp looks pairs up.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "base/memory.hpp"
#include "common/merges.hpp"
#include "tables/tokens.hpp"

namespace bytemill {

struct MergeTable {
  // Loops take a copy, which the compiler keeps in registers.
  using View = MergeView;

  // In order of rank, and no pair twice.
  explicit MergeTable(std::span<const vocabulary::Merge> merges);
  // From what `store` wrote. Finding the pilots takes ten times as long as copying the finished table.
  static MergeTable restore(std::string_view stored);
  size_t stored_size() const;
  void store(char* out) const;

  View view() const { return view_; }

 private:
  using Header = View::Header;

  MergeTable() = default;
  size_t size() const { return view_.slot_mask + 1; }
  void allocate(bool with_results);
  bool find_pilots(std::span<const vocabulary::Merge> merges);

  View view_{};
  Pages slots_{0};
  std::vector<uint32_t> pilots_, results_;
};

}  // namespace bytemill
