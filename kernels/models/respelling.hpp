// A model that gives other ids in place of a few of another's. It keeps BPE from giving a special token.
//
// Taking the merge away would not do: if "<s" and ">" make "<s>", that may go on to make the ordinary "<s>a".
#pragma once

#include <string>
#include <unordered_map>

#include "models/model.hpp"

namespace bytemill {

struct Respelling {
  // The id of each part, and how many bytes of the piece it stands for. The last takes all that are left.
  std::vector<std::pair<uint32_t, size_t>> parts;
  std::string only_text;  // if not empty, the id stays where it stands for other text, as an unknown one does
};

std::unique_ptr<Model> make_respelling(std::unique_ptr<Model> model,
                                       std::unordered_map<uint32_t, Respelling> by_id);

}  // namespace bytemill
