#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <functional>
#include <memory>
#include <random>
#include <ranges>
#include <utility>
#include <vector>

#include "base/deadline.h"

namespace tensormend {

/// Monte Carlo tree search for the order of moves that leads to the cheapest state, after Hartmann
/// et al. (PACT 2024). It selects by UCB, rolls out at random, commits the best move, and repeats.
template <class State>
class TreeSearch {
 public:
  struct Game {
    size_t moves = 0;
    /// False if the move changes nothing.
    std::function<bool(State&, size_t move)> play;
    std::function<double(const State&)> cost;
  };

  TreeSearch(Game game, uint64_t seed) : game_(std::move(game)), random_(seed) {}

  /// The cheapest state that it meets, until no move changes anything or time runs out.
  State run(State start, const Deadline& deadline) {
    constexpr int kSimulations = 128;
    best_cost_ = first_cost_ = game_.cost(start);
    best_ = std::make_unique<State>(start);
    std::unique_ptr<Branch> root = branch_at(std::move(start));
    while (!deadline.passed()) {
      const Deadline step = deadline.share(0.25);
      for (int i = 0; i < kSimulations && (i == 0 || !step.passed()); ++i)
        simulate(*root, deadline);
      if (root->children.empty()) break;
      root = std::move(*std::ranges::max_element(root->children, {}, &Branch::mean));
    }
    return std::move(*best_);
  }

 private:
  struct Branch {
    [[nodiscard]] double mean() const { return reward / visits; }

    State state;
    std::vector<size_t> untried;
    std::vector<std::unique_ptr<Branch>> children;
    double visits = 0;
    double reward = 0;
  };

  std::vector<size_t> shuffled_moves() {
    std::vector moves(std::from_range, std::views::iota(size_t{0}, game_.moves));
    std::ranges::shuffle(moves, random_);
    return moves;
  }

  std::unique_ptr<Branch> branch_at(State state) {
    return std::make_unique<Branch>(std::move(state), shuffled_moves());
  }

  /// Plays the first of `moves` that changes anything, and drops those before it.
  bool play_any(State& state, std::vector<size_t>& moves, const Deadline& deadline) {
    while (!moves.empty() && !deadline.passed()) {
      const size_t move = moves.back();
      moves.pop_back();
      if (game_.play(state, move)) return true;
    }
    return false;
  }

  /// The reward is the share of the first cost that a state saves.
  double roll_out(State state, const Deadline& deadline) {
    constexpr int kSteps = 10;
    for (int step = 0; step < kSteps; ++step) {
      std::vector<size_t> moves = shuffled_moves();
      if (!play_any(state, moves, deadline)) break;
    }
    const double cost = game_.cost(state);
    if (cost < best_cost_) {
      best_cost_ = cost;
      *best_ = std::move(state);
    }
    return first_cost_ > 0 ? std::max(1 - cost / first_cost_, 0.0) : 0;
  }

  double simulate(Branch& branch, const Deadline& deadline) {
    double reward = 0;
    if (State next = branch.state; play_any(next, branch.untried, deadline)) {
      Branch& child = *branch.children.emplace_back(branch_at(std::move(next)));
      child.visits = 1;
      child.reward = reward = roll_out(child.state, deadline);
    } else if (branch.children.empty()) {
      reward = branch.visits > 0 ? branch.mean() : 0;
    } else {
      // Rewards are a few percent, so the urge to explore is scaled to the best of them.
      const double scale = first_cost_ > best_cost_ ? 1 - best_cost_ / first_cost_ : 1;
      const auto bound = [&](const std::unique_ptr<Branch>& child) {
        return child->mean() + scale * std::sqrt(2 * std::log(branch.visits) / child->visits);
      };
      reward = simulate(**std::ranges::max_element(branch.children, {}, bound), deadline);
    }
    branch.visits += 1;
    branch.reward += reward;
    return reward;
  }

  Game game_;
  std::mt19937_64 random_;
  double first_cost_ = 0;
  double best_cost_ = 0;
  std::unique_ptr<State> best_;
};

}  // namespace tensormend
