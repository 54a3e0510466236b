#include "written_ir.h"

#include <algorithm>
#include <sstream>

#include "ir/parser.h"
#include "ir/printer.h"
#include "ir/verifier.h"

namespace tegula {
namespace {

std::vector<std::string> split_lines(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

/// Unlike FileCheck it backtracks, so a pattern need not tell its line from earlier ones that look the same.
class LineMatcher {
 public:
  LineMatcher(const std::string& text, PassRun::Patterns patterns)
      : lines_(split_lines(text)), patterns_(std::move(patterns)) {}

  bool matches_from(size_t pattern, size_t first_line) {
    if (pattern == patterns_.size()) return true;
    for (size_t line = first_line; line < lines_.size(); ++line) {
      auto rest = [&] { return matches_from(pattern + 1, line + 1); };
      if (matches("..." + patterns_[pattern], lines_[line], rest)) return true;
    }
    return false;
  }

 private:
  static std::string_view name_at(std::string_view text) {
    return text.substr(0, text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_", 1));
  }

  bool matches(std::string_view pattern, std::string_view line, const std::function<bool()>& rest) {
    if (pattern.empty()) return rest();
    if (pattern.starts_with("..."))
      return matches(pattern.substr(3), line, rest) || (!line.empty() && matches(pattern, line.substr(1), rest));
    if (!line.starts_with(pattern[0])) return false;
    if (pattern[0] != '%') return matches(pattern.substr(1), line.substr(1), rest);

    std::string name(name_at(pattern)), value(name_at(line));
    auto goes_on = [&] { return matches(pattern.substr(name.size()), line.substr(value.size()), rest); };
    if (values_.contains(name)) return values_[name] == value && goes_on();
    if (std::ranges::any_of(values_, [&](const auto& bound) { return bound.second == value; })) return false;
    values_[name] = value;
    if (goes_on()) return true;
    values_.erase(name);
    return false;
  }

  std::vector<std::string> lines_;
  PassRun::Patterns patterns_;
  std::map<std::string, std::string> values_;
};

}  // namespace

PassRun::PassRun(const std::string& pass, const std::string& text, const PassOptions& options)
    : pass_(pass), written_(without_aliases(text)), kernel_{ir::parse(written_), options.target} {
  const passes::Pass &last = passes::pass_named(pass),
                     &first = options.from.empty() ? last : passes::pass_named(options.from);
  verify(kernel_.function, &first == passes::all_passes().data() ? ir::Dialect::traced : (&first - 1)->gives);
  for (const passes::Pass& earlier : std::span(&first, &last)) earlier.run(kernel_);
  kernel_.function.remarks.clear();
  before_ = to_string(kernel_.function);
  last.run(kernel_);
  after_ = to_string(kernel_.function);
}

testing::AssertionResult PassRun::gives(const Patterns& patterns) const {
  if (is_in(before_, patterns)) return verdict(false, "patterns that do not match before the pass");
  for (auto end = patterns.begin(); end != patterns.end(); ++end) {
    if (!is_in(after_, {patterns.begin(), end + 1})) return verdict(false, cat("'", *end, "' in its place"));
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult PassRun::keeps(const Patterns& patterns) const {
  return verdict(is_in(before_, patterns) && is_in(after_, patterns),
                 cat("'", joined(patterns, "', '"), "' both before and after"));
}

testing::AssertionResult PassRun::removes(const std::string& pattern) const {
  return verdict(is_in(before_, {pattern}) && !is_in(after_, {pattern}), cat("'", pattern, "' before, and not after"));
}

testing::AssertionResult PassRun::has(int count, const std::string& pattern) const {
  auto found = std::ranges::count_if(split_lines(after_), [&](const auto& line) { return is_in(line, {pattern}); });
  return verdict(found == count, cat(count, " lines with '", pattern, "', not ", found));
}

testing::AssertionResult PassRun::changes_nothing() const { return verdict(after_ == before_, "no change"); }

testing::AssertionResult PassRun::remarks(const std::string& line, const std::string& words) const {
  std::vector<std::string> lines = split_lines(written_);
  auto is_wanted = [&](const ir::Remark& remark) {
    return remark.pass == pass_ && contains(remark.text, words) && contains(lines.at(remark.where.line - 1), line);
  };
  return verdict(std::ranges::any_of(kernel_.function.remarks, is_wanted),
                 cat("the remark '", words, "' at '", line, "'"));
}

testing::AssertionResult PassRun::remarks_nothing() const {
  return verdict(kernel_.function.remarks.empty(), "no remark");
}

std::string PassRun::expanded(std::string text) const {
  // Backwards, so that `#rows` comes before `#row`.
  for (auto alias = aliases_.rbegin(); alias != aliases_.rend(); ++alias) {
    if (count_of(text, alias->first) > 0) text = with_replaced(text, alias->first, alias->second);
  }
  return text;
}

/// A definition leaves an empty line, so that the others keep their numbers.
std::string PassRun::without_aliases(const std::string& text) {
  std::string rest;
  for (const std::string& line : split_lines(text)) {
    size_t start = line.find_first_not_of(' '), equals = line.find(" = ");
    if (start != std::string::npos && line[start] == '#') {
      aliases_.emplace(line.substr(start, equals - start), expanded(line.substr(equals + 3)));
    } else {
      rest += expanded(line);
    }
    rest += '\n';
  }
  return rest;
}

bool PassRun::is_in(const std::string& text, const Patterns& patterns) const {
  Patterns plain;
  for (const std::string& pattern : patterns) plain.push_back(expanded(pattern));
  return LineMatcher(text, plain).matches_from(0, 0);
}

testing::AssertionResult PassRun::verdict(bool holds, const std::string& expectation) const {
  std::string report = cat("expected ", expectation, "\nbefore ", pass_, ":\n", before_, "after it:\n", after_);
  for (const ir::Remark& remark : kernel_.function.remarks) report += cat(remark.where, ": ", remark.text, '\n');
  return testing::AssertionResult(holds) << report;
}

std::string with_replaced(std::string text, const std::string& part, const std::string& replacement) {
  EXPECT_TRUE(contains(text, part));
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + replacement.size()))
    text.replace(at, part.size(), replacement);
  return text;
}

}  // namespace tegula
