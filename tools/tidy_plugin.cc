// A plugin that keeps clang-tidy's checks out of system headers. Left alone, clang-tidy 19 spends most of its time
// searching those, and then discards what it found there.
#include <clang-tidy/ClangTidyCheck.h>
#include <clang-tidy/ClangTidyModuleRegistry.h>

#include <vector>

namespace tensormill {
namespace {

using clang::ast_matchers::MatchFinder;

struct SkipSystemHeaders : clang::tidy::ClangTidyCheck {
  using ClangTidyCheck::ClangTidyCheck;

  // The translation unit is matched before anything in it, so the narrower scope holds for every check.
  void registerMatchers(MatchFinder* finder) override {
    finder->addMatcher(clang::ast_matchers::translationUnitDecl(), this);
  }

  void check(const MatchFinder::MatchResult& result) override {
    std::vector<clang::Decl*> ours;
    for (clang::Decl* declaration : result.Context->getTranslationUnitDecl()->decls()) {
      const clang::SourceLocation place = declaration->getLocation();
      if (place.isValid() && !result.SourceManager->isInSystemHeader(place)) ours.push_back(declaration);
    }
    result.Context->setTraversalScope(ours);
  }
};

struct Module : clang::tidy::ClangTidyModule {
  void addCheckFactories(clang::tidy::ClangTidyCheckFactories& factories) override {
    factories.registerCheck<SkipSystemHeaders>("tensormill-skip-system-headers");
  }
};

const clang::tidy::ClangTidyModuleRegistry::Add<Module> kRegistration("tensormill", "Skips system headers.");

}  // namespace
}  // namespace tensormill
