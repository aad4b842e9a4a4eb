// Finding added tokens: the leftmost first, and of those the longest, or the other way round.
#pragma once

#include <optional>

#include "base/parallel.hpp"
#include "text/matches.hpp"
#include "text/text.hpp"

namespace bytemill {

// Which special tokens may match where. One matches only if every stretch that it touches allows it.
struct AllowedSpecials {
  struct Stretch {
    size_t end;  // in the document
    bool all;
    std::vector<uint32_t> ids;  // sorted
  };
  std::vector<Stretch> stretches;  // none allows nothing
  bool* spelled = nullptr;  // with this and a stretch, it is set when the text spells one, allowed or not

  bool allow(uint32_t id, Range range) const;
};

class AddedTokens {
 public:
  struct Token {
    std::string content;
    uint32_t id;
    bool special, lstrip, rstrip, single_word;
  };

  // The contents differ, and none is empty. With `disallowed_block`, a special token that is not allowed
  // still keeps the tokens that overlap it from matching. With `longest_first`, as in llama.cpp, the longest
  // tokens are taken wherever they are, and shorter ones only in between.
  AddedTokens(std::vector<Token> tokens, const Rules& starts, bool disallowed_block, bool longest_first);

  size_t longest() const { return longest_; }
  bool strip() const { return strip_; }

  // Whether any token is spelled so that it covers a byte of `range`.
  bool touch(std::string_view text, Range range) const;

  // Calls on_token(id, origin) for the tokens, and on_passage(Text) for what lies between them.
  template <class OnToken, class OnPassage>
  void each(const Text& text, const AllowedSpecials& specials, const Traits& traits, OnToken on_token,
            OnPassage on_passage) const {
    size_t done = 0;
    const bool any = any_plain_ || (!tokens_.empty() && !specials.stretches.empty());
    if (any && longest_first_) {
      std::vector<Found> all;
      find_longest_first(text, {0, text.size()}, specials, traits, all);
      for (const auto& [id, found] : all) {
        if (done < found.start) on_passage(text.slice(done, found.start));
        on_token(id, text.origin(found.start, found.end));
        done = found.end;
      }
    } else if (any) {
      Matches starts(starts_, text.bytes);
      for (size_t at = 0, spaces_end = 0, tries = 0; (at = starts.next(at)) < text.size();) {
        if (++tries % 4096 == 0) checkpoint();
        const Token* token = longest_at(text, at, disallowed_block_ ? nullptr : &specials);
        Range found{at, at + (token ? token->content.size() : 1)};
        at = found.end;
        if (!token || !allowed(*token, text, found, specials) || in_word(*token, text, found, traits))
          continue;
        if (token->lstrip) found.start = std::max(done, text.skip_spaces_back(traits, found.start, done));
        if (token->rstrip) found.end = spaces_end = text.skip_spaces(traits, std::max(at, spaces_end));
        if (done < found.start) on_passage(text.slice(done, found.start));
        if (found.start < found.end) on_token(token->id, text.origin(found.start, found.end));
        done = found.end;
      }
    }
    if (done < text.size()) on_passage(text.slice(done, text.size()));
  }

 private:
  struct Node {
    uint32_t first_child, children;
    const Token* token;
  };

  struct Found {
    uint32_t id;
    Range range;  // with the spaces that it strips
  };

  // Appends the tokens within `range`, in order. Each level of its recursion seeks shorter tokens.
  void find_longest_first(const Text& text, Range range, const AllowedSpecials& specials,
                          const Traits& traits, std::vector<Found>& all) const;

  static bool allowed(const Token& token, const Text& text, Range found, const AllowedSpecials& specials) {
    return !token.special || specials.allow(token.id, text.origin(found.start, found.end));
  }
  static bool in_word(const Token& token, const Text& text, Range found, const Traits& traits);
  // The longest token that is spelled at `at`. With `specials`, only among those that are allowed there.
  const Token* longest_at(const Text& text, size_t at, const AllowedSpecials* specials) const;

  std::vector<Token> tokens_;
  Rules starts_;
  std::vector<Node> nodes_;  // a trie in which siblings are neighbours
  std::string labels_;       // the byte that leads to each node
  size_t longest_ = 0;
  bool disallowed_block_, longest_first_, any_plain_ = false, strip_ = false;

 public:
  AddedTokens(AddedTokens&&) = default;  // a copy's nodes would point to the original's tokens
};

}  // namespace bytemill
