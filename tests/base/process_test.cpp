#include "base/process.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <csignal>
#include <stdexcept>

#include "base/child.h"
#include "base/isolation.h"

namespace tensormend::test {
namespace {

using testing::FieldsAre;
using testing::HasSubstr;

ProcessResult shell(const std::string& script, double seconds = 600) {
  return run_process({"sh", "-c", script}, seconds);
}

TEST(Process, GivesItsOutputsAndHowItEnded) {
  EXPECT_THAT(shell("cat; echo a; echo b >&2"), FieldsAre(true, "a\nb\n"));
  EXPECT_THAT(shell("echo a; exit 3"), FieldsAre(false, "a\nexit status 3"));
  EXPECT_THAT(shell("kill -9 $$"), FieldsAre(false, "Killed"));
  EXPECT_THAT(shell("exec sleep 9999", 0.05), FieldsAre(false, "it took over 0.05 s"));
  EXPECT_THAT(run_process({"/no/such/program"}), FieldsAre(false, HasSubstr("No such file")));
}

TEST(Child, AProgramDiesWithItsParent) {
  // The sleeper holds a copy of the pipe, which ends only when it does.
  const Child parent([](int pipe) {
    if (dup(pipe) < 0) return;
    const Child sleeper(std::vector<std::string>{"sleep", "9999"});
    std::raise(SIGKILL);
  });
  std::string text;
  EXPECT_EQ(parent.receive(text, Deadline(600)), Child::Event::End);
}

TEST(Isolated, DeliversWhatWasSentBeforeACrash) {
  const std::string large(1'000'000, 'x');
  Isolated work([&](const Isolated::Send& send) {
    send("");
    send(large);
    std::raise(SIGFPE);
    send("too late");
  });
  EXPECT_EQ(work.receive(Deadline::never()), "");
  EXPECT_EQ(work.receive(Deadline::never()), large);
  EXPECT_EQ(work.receive(Deadline::never()), std::nullopt);
}

TEST(Isolated, AnExceptionOrTheDeadlineEndsTheWait) {
  const auto fails = [](const Isolated::Send&) { throw std::runtime_error("no"); };
  EXPECT_EQ(Isolated(fails).receive(Deadline::never()), std::nullopt);
  EXPECT_EQ(Isolated([](const Isolated::Send&) { pause(); }).receive(Deadline(0)), std::nullopt);
}

}  // namespace
}  // namespace tensormend::test
