#include "ir/tokens.h"

#include <algorithm>
#include <cctype>
#include <charconv>

namespace tegula::ir {
namespace {

bool is_word_character(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 ||
         std::string_view("_%.+-").find(c) != std::string_view::npos;
}

/// Of the token with which `text` starts.
size_t token_length(std::string_view text) {
  size_t length = 1;
  if (text[0] == '"') {
    while (length < text.size() && text[length] != '"') length += text[length] == '\\' ? 2 : 1;
    return std::min(length + 1, text.size());
  }
  while (is_word_character(text[0]) && length < text.size() && is_word_character(text[length])) ++length;
  return length;
}

}  // namespace

Tokens::Tokens(std::string_view text) {
  int line = 1;
  while (!text.empty()) {
    size_t length = text.starts_with("//") ? std::min(text.find('\n'), text.size()) : token_length(text);
    if (text[0] == '\n') ++line;
    if (std::isspace(static_cast<unsigned char>(text[0])) == 0 && !text.starts_with("//"))
      tokens_.push_back({std::string(text.substr(0, length)), line});
    text.remove_prefix(length);
  }
  tokens_.push_back({"", line});
}

const std::string& Tokens::peek(size_t ahead) const {
  return tokens_[std::min(next_ + ahead, tokens_.size() - 1)].text;
}

bool Tokens::line_goes_on() const {
  return next_ > 0 && !peek().empty() && tokens_[next_].line == tokens_[next_ - 1].line;
}

SourceLine Tokens::where() const { return SourceLine("ir", tokens_[next_].line); }

std::string Tokens::take() {
  if (peek().empty()) refuse("the text ends too early");
  return tokens_[next_++].text;
}

bool Tokens::accept(std::string_view token) {
  if (peek() != token) return false;
  take();
  return true;
}

void Tokens::expect(std::string_view token) {
  if (std::string found = take(); found != token) refuse("expected '", token, "', not '", found, '\'');
}

int64_t Tokens::take_integer() {
  std::string token = take();
  int64_t value = 0;
  auto [end, error] = std::from_chars(token.data(), token.data() + token.size(), value);
  if (error != std::errc() || end != token.data() + token.size()) refuse("expected an integer, not '", token, '\'');
  return value;
}

std::string Tokens::take_string() {
  std::string token = take(), text;
  if (token.size() < 2 || token.front() != '"' || token.back() != '"') refuse("expected a quoted string, not ", token);
  // The escapes are those of `quoted_for_c`: a new line, or three octal digits.
  for (size_t i = 1; i + 1 < token.size(); ++i) {
    if (token[i] != '\\') {
      text += token[i];
    } else if (token[++i] == 'n') {
      text += '\n';
    } else {
      int code = 0;
      const char* digits = &token[i];
      if (i + 3 >= token.size() || std::from_chars(digits, digits + 3, code, 8).ptr != digits + 3)
        refuse("a backslash takes n or three octal digits");
      text += static_cast<char>(code);
      i += 2;
    }
  }
  return text;
}

int64_t Tokens::take_choice(const std::vector<std::string>& names, std::string_view what) {
  std::string token = take();
  auto found = std::find(names.begin(), names.end(), token);
  if (found == names.end()) refuse('\'', token, "' is no ", what);
  return found - names.begin();
}

}  // namespace tegula::ir
