// A fixture for tests that use files, and a matcher for errors.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/file_system.h"

namespace tensormill {

class InTemporaryDirectory : public testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(directory.data()), nullptr); }
  void TearDown() override { std::filesystem::remove_all(directory); }

  std::string path(const std::string& name) const { return directory + "/" + name; }
  std::string contents(const std::string& name) const { return InputFile(path(name)).read_all(); }
  std::vector<std::string> files() const { return list_directory(directory); }

  void overwrite(const std::string& name, const std::string& bytes) const {
    OutputFile(path(name), OutputFile::IfExists::kTruncate).append(bytes);
  }

  // The brackets would upset anything that took a path for a pattern.
  std::string directory = testing::TempDir() + "lr=[0.1]-XXXXXX";
};

inline auto Fails(Code code, const std::string& text) {
  return testing::Throws<Error>(
      testing::AllOf(testing::Property(&Error::code, code), testing::Property(&Error::what, testing::HasSubstr(text))));
}

}  // namespace tensormill
