#include <gmock/gmock.h>

#include <fstream>
#include <limits>

#include "base/scratch_folder.h"
#include "cache/database.h"
#include "cache/table.h"
#include "runtime/measure/distance.h"
#include "runtime/measure/race.h"
#include "tests/support/models.h"

namespace tensormend::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class DatabaseTest : public testing::Test {
 protected:
  Database open() {
    return {folder.path(), [this](const std::string& message) { warnings.push_back(message); }};
  }

  ScratchFolder folder;
  std::filesystem::path file = folder.path() / "measurements.sqlite";
  Database::Key key{.kind = "time", .subject = Digest::of("program"), .target = "here"};
  std::vector<std::string> warnings;
};

TEST_F(DatabaseTest, IsSharedAndKeepsTargetsApart) {
  Database reader = open();
  open().store(key, "1.5");
  EXPECT_EQ(reader.find(key), "1.5");
  key.target = "elsewhere";
  EXPECT_EQ(reader.find(key), std::nullopt);
  EXPECT_THAT(warnings, ElementsAre());
}

TEST_F(DatabaseTest, ATableFindsNoValueThatIsDamaged) {
  Database database = open();
  const Table<std::vector<int>> table{database, "list"};
  table.store({}, {1, 2});
  EXPECT_EQ(table.find({}), (std::vector{1, 2}));
  std::string bytes = database.find(table.key_of({})).value_or("");
  ++bytes.back();
  database.store(table.key_of({}), bytes);
  EXPECT_EQ(table.find({}), std::nullopt);
}

TEST_F(DatabaseTest, ADamagedFileIsSetAside) {
  std::ofstream(file) << std::string(5000, '?');
  open().store(key, "2");
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("damaged")));
  EXPECT_EQ(std::filesystem::file_size(file.string() + ".damaged"), 5000);
  EXPECT_EQ(open().find(key), "2");
}

TEST_F(DatabaseTest, ALaterVersionIsLeftAlone) {
  open().store(key, "3");
  constexpr int kLastByteOfUserVersion = 63;
  std::fstream(file).seekp(kLastByteOfUserVersion).put(Database::kVersion + 1);
  open().store(key, "4");
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("later release")));
  std::fstream(file).seekp(kLastByteOfUserVersion).put(Database::kVersion);
  EXPECT_EQ(open().find(key), "3");
}

Distance distance_of(const std::vector<float>& actual, const std::vector<float>& expected) {
  const Array a = Array::of({std::ssize(actual)}, actual);
  const Array e = Array::of({std::ssize(expected)}, expected);
  return distance({&a, 1}, {&e, 1});
}

TEST(Distance, ThePeakCatchesWhatTheNormAveragesAway) {
  std::vector<float> actual(1'000'000, 1);
  actual[77] = 1.01F;
  const Distance error = distance_of(actual, std::vector<float>(actual.size(), 1));
  EXPECT_NEAR(error.norm, 1e-5, 1e-7);
  EXPECT_EQ(error.position, Position{77});
  EXPECT_FALSE(error.within(1e-4));
}

TEST(Distance, SpecialValuesMustMatch) {
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  EXPECT_TRUE(distance_of({kNan, kInfinity, 0}, {kNan, kInfinity, 0}).within(0));
  EXPECT_FALSE(distance_of({kNan, 0}, {kNan, 0}).vacuous);
  EXPECT_TRUE(distance_of({kNan}, {kNan}).vacuous);
  EXPECT_FALSE(distance_of({kNan, 1}, {1, 1}).within(1e9));
  EXPECT_FALSE(distance_of({-kInfinity}, {kInfinity}).within(1e9));
  EXPECT_FALSE(distance_of({1e-20F}, {0}).within(1e9));
  EXPECT_FALSE(distance_of({1, 1}, {1}).within(1e9));
}

TEST(Race, RatiosInTurnsSurviveDriftAndOutliers) {
  double slowdown = 1;
  int calls = 0;
  const Race result = race([&] { return 6 * (slowdown *= 1.2); },
                           [&] { return (++calls == 6 ? 200 : 2) * slowdown; }, {.min_rounds = 9});
  EXPECT_NEAR(result.speedup, 3, 1e-9);
  EXPECT_NEAR(result.noise, 0, 1e-9);
}

TEST(Race, AClearLoserIsNotTimedForLong) {
  int calls = 0;
  race([] { return 1.0; }, [&] { return ++calls, 5.0; }, {.min_rounds = 50, .hopeless_below = 0.8});
  EXPECT_LT(calls, 10);
}

TEST(Session, AFailureIsAnOrtError) {
  onnx_io::Model model = model_of("x = input[2] y = add(x, x)");
  EXPECT_THROW(Session(runtime(), model).run({}), OrtError);
  model.graph.nodes[0].op_type = "Unheard";
  EXPECT_THROW(Session(runtime(), model), OrtError);
}

TEST(Race, EndsWithinItsTimeAndDropsACandidateThatIsFarBehind) {
  double spent_ms = 0;
  const auto taking = [&](double ms) {
    return [&, ms] {
      spent_ms += ms;
      return ms;
    };
  };
  EXPECT_DOUBLE_EQ(race(taking(1000), taking(2000), {.min_rounds = 50}, 10).speedup, 0.5);
  EXPECT_LE(spent_ms, 10'000);
  spent_ms = 0;
  race(taking(10), taking(5000), {.hopeless_below = 0.6});
  EXPECT_EQ(spent_ms, 5010);
}

}  // namespace
}  // namespace tensormend::test
