#include <gmock/gmock.h>

#include "onnx_io/export.h"
#include "optimizer/selection/made_pieces.h"
#include "optimizer/selection/runners_up.h"
#include "optimizer/selection/search_space.h"
#include "optimizer/selection/tree_search.h"
#include "optimizer/targets/ort/ort_target.h"
#include "tests/support/scripted_measurer.h"

namespace tensormend::test {
namespace {

using testing::ElementsAre;

constexpr std::string_view kTwoLayers = R"(
    x = input[1, 8, 12, 12]  w1 = weight[8, 8, 3, 3]  w2 = weight[8, 8, 3, 3]  b = weight[8]
    c1 = conv(x, w1, b, before=[1, 1], after=[1, 1])
    r = pointwise(c1, function=Relu)
    y = conv(r, w2, b, before=[1, 1], after=[1, 1]))";

/// A search with fixed times, in which one mutant is said to have won its race, so that no test
/// depends on a clock.
struct RiggedSearch : Scripted {
  RiggedSearch(onnx_io::Model model, std::string_view winner, double speedup, Options given = {})
      : Scripted(std::move(given)), import(onnx_io::import_model(std::move(model))) {
    budget = TimeBudget(1e6, observer);
    std::vector<Piece> pieces = pieces_of(import);
    pieces.append_range(pieces_made_by_rules(import, pieces, context));
    for (PieceGroup& group : grouped(pieces)) {
      for (const Mutant& mutant : generate_mutants(group.program, {}, {0, {std::string(winner)}})) {
        if (mutant.parameters != winner) continue;
        const Correction correction =
            correct(group.program, mutant.program, verify(group.program, mutant.program).wrong);
        const ProvedMutant proved{.mutant = mutant,
                                  .correction = correction,
                                  .race = ScriptedMeasurer::won_by(speedup),
                                  .proof = verify(group.program, correction.program)};
        found.push_back({.group = group, .fastest = {proved}});
      }
    }
  }

  SearchSpace space() { return {found, true, costs, context}; }

  [[nodiscard]] onnx_io::Model model_for(const Selection& selection) const {
    onnx_io::DerivedWeights weights(import);
    return onnx_io::splice(import.model, selection.values, std::ref(weights));
  }

  onnx_io::Import import;
  TargetTraits traits = ort_traits(runtime());
  CostCache costs{import, traits, measurer};
  std::vector<PieceMutants> found;
};

/// A bonus that outweighs any measured time.
constexpr double kIrresistible = -1e6;

TEST(Pieces, WhatARuleMakesIsMutatedAndJoinsTheEGraph) {
  const onnx_io::Model decoder = model_of(R"(
      x = input[1, 8, 10, 10]  skip = input[1, 4, 20, 20]
      u = weight[8, 4, 2, 2]  a = weight[4]  w = weight[4, 8, 3, 3]  b = weight[4]
      up = conv_transpose(x, u, a, strides=[2, 2])
      both = concat(up, skip, axis=1)
      y = conv(both, w, b, before=[1, 1], after=[1, 1]))");
  for (const Strategy strategy : {Strategy::Saturation, Strategy::TreeSearch}) {
    RiggedSearch search(decoder, "fold, output phases, as conv", 1e6, {.strategy = strategy});
    search.traits.copies_views = search.traits.blocks_channels = false;
    const Selection selection = search.space().select(0, {});
    ASSERT_EQ(selection.mutants.size(), 1);
    EXPECT_GT(selection.mutants[0].rewrite.corrected_fraction, 0);
    EXPECT_THAT(selection.mutants[0].rewrite.piece, testing::HasSubstr("after split-upsampled"));
    EXPECT_LT(error_between(decoder, search.model_for(selection)), 1e-5);
  }
}

TEST(Finds, OfADeepSearchAreReplayedAtOtherSizes) {
  const std::string steps =
      "input phases, sequences 0 end to end on axis 2, sequences 0 end to end on axis 3, as conv";
  Scripted run({.time_limit = 600});
  std::vector<std::string> raced;
  run.measurer.speedup = [&](const std::string& label) {
    raced.push_back(label);
    return label.contains(steps) ? 3 : 0.9;
  };
  const auto search = [&](int side, int dilation) {
    const onnx_io::Import import = onnx_io::import_model(
        model_of(fmt::format("x = input[1, 16, {0}, {0}] w = weight[16, 16, 3, 3] y = conv(x, w, "
                             "dilations=[{1}, {1}], before=[{1}, {1}], after=[{1}, {1}])",
                             side, dilation)));
    TargetTraits traits = ort_traits(runtime());
    traits.estimate = [](const Tensor& program) {
      return 1.0 + static_cast<double>(program->digest.low % 997) * 1e-6;
    };
    traits.futile_families = {"toom-cook", "as-matmul", "regroup", "slabs"};
    traits.least_saving = 1e-30;
    CostCache costs(import, traits, run.measurer);
    raced.clear();
    search_mutants(find_pieces(import), costs, run.context);
    return std::ranges::any_of(raced,
                               [&](const std::string& label) { return label.contains(steps); });
  };
  run.options.time_limit = 100;
  EXPECT_FALSE(search(40, 2));
  run.options.time_limit = 600;
  EXPECT_TRUE(search(40, 2));
  run.options.time_limit = 100;
  EXPECT_TRUE(search(60, 2));
  EXPECT_FALSE(search(60, 3));
}

TEST(Pieces, EqualOnesAreSearchedOnce) {
  const std::vector<PieceGroup> groups = find_pieces(onnx_io::import_model(model_of(kTwoLayers)));
  ASSERT_EQ(groups.size(), 1);
  EXPECT_EQ(groups[0].pieces.size(), 2);
}

TEST(Pieces, AChainEndsWhereAValueIsReadTwice) {
  const auto lengths = [](const std::string& last) {
    std::multiset<size_t> all;
    const auto model =
        model_of("x = input[1,2,9] w = weight[2,2,1] a = conv(x, w) b = conv(a, w) " + last);
    for (const PieceGroup& group : find_pieces(onnx_io::import_model(model))) {
      for (const Piece& piece : group.pieces) all.insert(piece.nodes.size());
    }
    return all;
  };
  EXPECT_THAT(lengths(""), ElementsAre(1, 1, 2));
  EXPECT_THAT(lengths("y = add(a, b)"), ElementsAre(1, 1));
}

TEST(Pieces, AChainEndsWhereItsViewsGrowTooLarge) {
  onnx_io::Model model = model_of("x = input[196, 384] w = weight[384, 2] y = matmul(x, w)");
  model.add_initializer({.name = "shape", .array = Array::list({196, 384})});
  std::vector<onnx_io::Node> nodes;
  for (std::string name = "x"; nodes.size() < 14; name += "tr") {
    nodes.push_back({.op_type = "Transpose", .inputs = {name}, .outputs = {name + "t"}});
    nodes.push_back(
        {.op_type = "Reshape", .inputs = {name + "t", "shape"}, .outputs = {name + "tr"}});
  }
  model.graph.nodes.front().inputs[0] = nodes.back().outputs[0];
  model.graph.nodes = chain(nodes, model.graph.nodes);
  EXPECT_THAT(find_pieces(onnx_io::import_model(model)), testing::Not(testing::IsEmpty()));
}

TEST(SearchSpace, NeighbouringMutantsGiveAnEqualModelInAnyOpset) {
  for (const int64_t opset : {7, 11, 17}) {
    for (const auto* winner :
         {"F(4,3) on axis 2, F(4,3) on axis 3, as matmul", "F(3,3) on axis 2, as conv"}) {
      RiggedSearch search(model_of(kTwoLayers, opset), winner, 2);
      const Selection choice = search.space().select(kIrresistible, {});
      EXPECT_EQ(choice.mutants.size(), 2);
      EXPECT_LT(error_between(search.import.model, search.model_for(choice)), 1e-5);
    }
  }
}

TEST(SearchSpace, ARunOfResidualLayersStaysInItsOwnLayout) {
  const std::string block = std::string(kTwoLayers) +
                            " s = add(y, x) r2 = pointwise(s, function=Relu) c3 = conv(r2, w1, b, "
                            "before=[1, 1], after=[1, 1]) z = add(c3, r2)";
  RiggedSearch search(model_of(block), "F(4,3) on axis 2, F(4,3) on axis 3, as matmul", 2);
  const Selection choice = search.space().select(kIrresistible, {});
  EXPECT_EQ(choice.mutants.size(), 3);
  EXPECT_TRUE(choice.rules.contains("view-after-elementwise"));
  EXPECT_LT(error_between(search.import.model, search.model_for(choice)), 1e-5);
}

TEST(SearchSpace, EachStrategyAndExtractorKeepsToTheNodeLimit) {
  for (const Strategy strategy : {Strategy::Saturation, Strategy::TreeSearch}) {
    for (const size_t limit : {1, 16, 1000}) {
      RiggedSearch search(model_of(kTwoLayers), "F(4,3) on axis 2, F(4,3) on axis 3, as matmul", 2,
                          {.strategy = strategy,
                           .node_limit = limit,
                           .extractor = limit == 16 ? Extractor::Greedy : Extractor::Ilp});
      SearchSpace space = search.space();
      EXPECT_LE(space.gained(), limit);
      EXPECT_LT(
          error_between(search.import.model, search.model_for(space.select(kIrresistible, {}))),
          1e-5);
    }
  }
}

TEST(TreeSearch, SpendsATightBudgetOnTheMovesThatPayTogether) {
  using Moves = std::set<size_t>;
  const auto play = [](Moves& made, size_t move) {
    return made.size() < 3 && made.insert(move).second;
  };
  const auto cost = [](const Moves& made) {
    return 10.0 - (made.contains(0) ? 1 : 0) - (made.contains(5) && made.contains(6) ? 4 : 0);
  };
  for (uint64_t seed = 0; seed < 5; ++seed) {
    EXPECT_EQ(TreeSearch<Moves>({8, play, cost}, seed).run({}, Deadline(1e6)), (Moves{0, 5, 6}));
  }
}

TEST(SearchSpace, AnInnerValueThatIsAnOutputStays) {
  onnx_io::Model model = model_of(kTwoLayers);
  for (const size_t node : {0, 1}) {
    model.graph.outputs.push_back(
        {.name = model.graph.nodes[node].outputs[0], .type = {.element = ElementType::Float}});
  }
  RiggedSearch search(model, "F(2,3) on axis 2, F(2,3) on axis 3, as matmul", 2);
  const Selection choice = search.space().select(kIrresistible, {});
  EXPECT_EQ(choice.mutants.size(), 2);
  EXPECT_LT(error_between(model, search.model_for(choice)), 1e-5);
}

TEST(SearchSpace, LosersAndExcludedOrUnprovedMutantsStayOut) {
  RiggedSearch slow(model_of(kTwoLayers), "F(4,3) on axis 2, F(4,3) on axis 3, as matmul", 1e-6);
  EXPECT_THAT(slow.space().select(0, {}).values, testing::IsEmpty());

  RiggedSearch fast(model_of(kTwoLayers), "F(4,3) on axis 2, F(4,3) on axis 3, as matmul", 2);
  const Selection both = fast.space().select(kIrresistible, {});
  const Selection rest = fast.space().select(kIrresistible, {{both.mutants.at(0).program->digest}});
  ASSERT_EQ(rest.mutants.size(), 1);
  EXPECT_EQ(rest.mutants[0].output, both.mutants.at(1).output);
  fast.found[0].fastest[0].proof = {};
  EXPECT_TRUE(fast.space().select(kIrresistible, {}).empty());
}

TEST(RunnersUp, AreTheNextBestChoiceIfThatIsNear) {
  const auto next_to = [](double speedup, const Selection& selection) {
    const RiggedSearch search(model_of(kTwoLayers), "F(4,3) on axis 2, F(4,3) on axis 3, as matmul",
                              speedup);
    return runners_up(search.import, search.found, selection);
  };
  EXPECT_THAT(next_to(0.5, {}), testing::IsEmpty());
  Selection mutants = next_to(0.95, {}).at(0).applied_to({});
  EXPECT_EQ(mutants.values.size(), 2);
  EXPECT_TRUE(next_to(1.05, mutants).at(0).applied_to(mutants).empty());
  EXPECT_THAT(next_to(2, mutants), testing::IsEmpty());
  const RiggedSearch search(model_of(kTwoLayers), "", 1);
  EXPECT_LT(error_between(search.import.model, search.model_for(mutants)), 1e-5);
  // Only one of the two like pieces was rewritten.
  mutants.mutants.pop_back();
  EXPECT_THAT(next_to(1.05, mutants), testing::IsEmpty());
}

TEST(Prover, RemembersAVerdictWhole) {
  RiggedSearch search(
      model_of("x = input[1,2,20] w = weight[2,2,3] a = conv(x, w, before=[1], after=[1])"
               "y = conv(a, w, before=[1], after=[1])"),
      "5 kernel", 2);
  const Tensor piece = search.found.at(0).group.program;
  const Tensor mutant = search.found[0].fastest[0].mutant.program;
  for (int pass = 0; pass < 2; ++pass) {
    const Verdict verdict = Prover(search.database, 0, Deadline::never())(piece, mutant);
    EXPECT_EQ(verdict.kind, Verdict::Kind::Differs);
    EXPECT_EQ(fmt::format("{}", verdict.wrong), "[[0, 0:2, 0], [0, 0:2, 19]]");
  }
}

}  // namespace
}  // namespace tensormend::test
