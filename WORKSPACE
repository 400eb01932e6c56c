workspace(name = "tilewright")

# Declared before any load, or Bazel would try to download rules_cc.
local_repository(
    name = "rules_cc",
    path = "third_party/rules_cc",
)

load("//third_party/conda:repository.bzl", "conda_repository", "libfuzzer_repository")

conda_repository(name = "conda")

libfuzzer_repository(name = "libfuzzer")

register_toolchains("@conda//:toolchain")
