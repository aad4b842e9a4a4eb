#include "text/added_tokens.hpp"

#include <span>

namespace bytemill {

bool AllowedSpecials::allow(uint32_t id, Range range) const {
  if (spelled) *spelled = true;
  auto stretch = std::ranges::upper_bound(stretches, range.start, {}, &Stretch::end);
  for (; stretch != stretches.end(); ++stretch) {
    if (!stretch->all && !std::ranges::binary_search(stretch->ids, id)) return false;
    if (stretch->end >= range.end) return true;
  }
  return false;
}

AddedTokens::AddedTokens(std::vector<Token> tokens, const Rules& starts, bool disallowed_block,
                         bool longest_first)
    : tokens_(std::move(tokens)),
      starts_(starts),
      labels_(1, 0),
      disallowed_block_(disallowed_block),
      longest_first_(longest_first) {
  std::ranges::sort(tokens_, {}, &Token::content);
  for (const Token& token : tokens_) {
    longest_ = std::max(longest_, token.content.size());
    any_plain_ |= !token.special;
    strip_ |= token.lstrip || token.rstrip;
  }
  struct Pending {
    std::span<const Token> below;
    size_t depth;
  };
  std::vector<Pending> pending{{tokens_, 0}};
  for (size_t index = 0; index < pending.size(); ++index) {
    auto [below, depth] = pending[index];
    Node node{uint32_t(pending.size()), 0, nullptr};
    for (; !below.empty() && below[0].content.size() == depth; below = below.subspan(1))
      node.token = &below[0];
    for (size_t count; !below.empty(); below = below.subspan(count), ++node.children) {
      const char label = below[0].content[depth];
      for (count = 1; count < below.size() && below[count].content[depth] == label;) ++count;
      pending.push_back({below.first(count), depth + 1});
      labels_.push_back(label);
    }
    nodes_.push_back(node);
  }
}

const AddedTokens::Token* AddedTokens::longest_at(const Text& text, size_t at,
                                                  const AllowedSpecials* specials) const {
  const Token* best = nullptr;
  const Node* node = nodes_.data();
  for (size_t end = at; end < text.size();) {
    const size_t child =
        std::string_view(&labels_[node->first_child], node->children).find(text.bytes[end++]);
    if (child == std::string_view::npos) break;
    node = &nodes_[node->first_child + child];
    if (node->token && (!specials || allowed(*node->token, text, {at, end}, *specials))) best = node->token;
  }
  return best;
}

void AddedTokens::find_longest_first(const Text& text, Range range, const AllowedSpecials& specials,
                                     const Traits& traits, std::vector<Found>& all) const {
  const Text head = text.slice(0, range.end);
  Matches starts(starts_, head.bytes);
  std::vector<Found> longest;
  for (size_t at = range.start, size = 0, tries = 0; (at = starts.next(at)) < range.end; ++at) {
    if (++tries % 4096 == 0) checkpoint();
    const Token* token = longest_at(head, at, &specials);
    if (!token || token->content.size() < size) continue;
    if (token->content.size() > size) longest.clear();
    size = token->content.size();
    const size_t taken = longest.empty() ? range.start : longest.back().range.end;
    if (at < taken) continue;
    const size_t start = token->lstrip ? head.skip_spaces_back(traits, at, taken) : at;
    longest.push_back({token->id, {start, token->rstrip ? head.skip_spaces(traits, at + size) : at + size}});
  }
  size_t done = range.start;
  for (const Found& found : longest) {
    find_longest_first(text, {done, found.range.start}, specials, traits, all);
    all.push_back(found);
    done = found.range.end;
  }
  if (!longest.empty()) find_longest_first(text, {done, range.end}, specials, traits, all);
}

bool AddedTokens::in_word(const Token& token, const Text& text, Range found, const Traits& traits) {
  if (!token.single_word) return false;
  return (found.start > 0 && traits[peek_char_before(text.bytes, found.start).code] & kWord) ||
         (found.end < text.size() && traits[text.char_at(found.end).code] & kWord);
}

bool AddedTokens::touch(std::string_view text, Range range) const {
  if (tokens_.empty()) return false;
  Matches starts(starts_, text.substr(0, range.end + longest_));
  for (size_t at = range.start - std::min(range.start, longest_); (at = starts.next(at)) < range.end; ++at) {
    const Token* token = longest_at({text}, at, nullptr);
    if (token && at + token->content.size() > range.start) return true;
  }
  return false;
}

}  // namespace bytemill
