// Tests of one pass on a few written lines of IR, in the manner of LLVM's lit and FileCheck.
//
// The text is what ir/parser.h reads. A line such as `#row = f32[32] <lanes 32:1@0>` defines an alias for the rest of
// the text, and for the patterns.
//
// A pattern matches a part of one printed line. In it, `...` stands for any text, and `%name` for any value: the same
// one wherever that name appears in one check, and another than the other names'.
#pragma once

#include "passes/pipeline.h"
#include "testing.h"

namespace tegula {

struct PassOptions {
  ir::Target target = ir::Target::hopper();
  /// An earlier pass to start at, where the input of the one under test is too long to write.
  std::string from = {};
};

class PassRun {
 public:
  using Patterns = std::vector<std::string>;

  /// Verifies the input too, so that no test rests on IR that the pass could never get.
  PassRun(const std::string& pass, const std::string& text, const PassOptions& options = {});

  /// Lines match these in this order, which was not so before the pass.
  testing::AssertionResult gives(const Patterns& patterns) const;
  /// They match both before and after it.
  testing::AssertionResult keeps(const Patterns& patterns) const;
  /// A line matched before the pass, and none does now.
  testing::AssertionResult removes(const std::string& pattern) const;
  /// Exactly this many lines match.
  testing::AssertionResult has(int count, const std::string& pattern) const;
  testing::AssertionResult changes_nothing() const;

  /// The pass left a remark with these words, at a written line that holds `line`.
  testing::AssertionResult remarks(const std::string& line, const std::string& words) const;
  testing::AssertionResult remarks_nothing() const;

  const passes::Compilation& kernel() const { return kernel_; }

 private:
  std::string expanded(std::string text) const;
  std::string without_aliases(const std::string& text);
  bool is_in(const std::string& text, const Patterns& patterns) const;
  testing::AssertionResult verdict(bool holds, const std::string& expectation) const;

  std::string pass_;
  std::map<std::string, std::string> aliases_;
  std::string written_;
  passes::Compilation kernel_;
  std::string before_, after_;
};

/// `text` with `part`, which must be in it, replaced throughout. It makes a case's near miss.
std::string with_replaced(std::string text, const std::string& part, const std::string& replacement);

}  // namespace tegula
