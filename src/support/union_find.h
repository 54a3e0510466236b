#pragma once

#include <numeric>
#include <vector>

namespace tegula {

/// Classes of the integers below a count.
class UnionFind {
 public:
  explicit UnionFind(int count) : parents_(count) { std::iota(parents_.begin(), parents_.end(), 0); }

  int find(int member) {
    while (parents_[member] != member) member = parents_[member] = parents_[parents_[member]];
    return member;
  }

  void unite(int a, int b) { parents_[find(b)] = find(a); }

 private:
  std::vector<int> parents_;
};

}  // namespace tegula
