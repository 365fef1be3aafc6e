#include "base/output_file.h"

#include <gmock/gmock.h>

#include "base/error.h"
#include "base/scratch_folder.h"

namespace tensormend::test {
namespace {

TEST(OutputFile, CommitsAllOrNone) {
  const ScratchFolder folder;
  const auto commit = [&](bool last_is_blocked) {
    OutputFile old(folder.path() / "old");
    OutputFile fresh(folder.path() / "fresh");
    OutputFile last(folder.path() / "last");
    old.write("after");
    if (last_is_blocked) create_directory(last.path());
    OutputFile::commit_together(std::array{&old, &fresh, &last});
  };
  const auto files = [&] {
    return std::ranges::distance(std::filesystem::directory_iterator(folder.path()));
  };
  std::ignore = folder.write("old", "before");
  EXPECT_THROW(commit(true), SystemError);
  remove(folder.path() / "last");
  EXPECT_EQ(folder.read("old"), "before");
  EXPECT_EQ(files(), 1);
  commit(false);
  EXPECT_EQ(folder.read("old"), "after");
  EXPECT_EQ(files(), 3);
}

TEST(OutputFile, KeepsTheModeOfTheFileThatItReplaces) {
  using std::filesystem::perms;
  const ScratchFolder directory;
  const std::filesystem::path path = directory.write("model", "before");
  for (const perms mode : {perms{0600}, perms{0664}, perms{0755}}) {
    permissions(path, mode);
    OutputFile model(path);
    OutputFile data(directory.path() / "data");
    OutputFile::commit_together(std::array{&data, &model});
    EXPECT_EQ(status(path).permissions(), mode);
    EXPECT_EQ(status(data.path()).permissions(), mode);
    remove(data.path());
  }
}

}  // namespace
}  // namespace tensormend::test
