// Splits printed IR into tokens, for the parser.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "support/text.h"

namespace tegula::ir {

/// A token is a word or a number, a value such as `%x`, a quoted string, or one sign. Comments are skipped.
class Tokens {
 public:
  explicit Tokens(std::string_view text);

  /// Empty at the end.
  const std::string& peek(size_t ahead = 0) const;
  /// Whether the next token is on the same line as the last one.
  bool line_goes_on() const;
  /// The line of the next token. The file is called "ir".
  SourceLine where() const;

  std::string take();
  /// Takes the next token if it is this one.
  bool accept(std::string_view token);
  void expect(std::string_view token);
  int64_t take_integer();
  std::string take_string();
  /// The place in `names` of the next token.
  int64_t take_choice(const std::vector<std::string>& names, std::string_view what);

  /// An error at the line of the token that was last taken.
  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail_at(SourceLine("ir", tokens_[next_ > 0 ? next_ - 1 : 0].line), parts...);
  }

 private:
  struct Token {
    std::string text;
    int line;
  };
  std::vector<Token> tokens_;
  size_t next_ = 0;
};

}  // namespace tegula::ir
