"""The project's build macros."""

# Little of a run's time is spent in these packages, and they compile faster at -O1.
_COLD_PACKAGES = [
    "cli",
    "compiler/training",
    "examples",
    "importer/decoder",
    "importer/ops",
    "optimizer",
    "report",
    "runtime/sweep",
    "transforms/autodiff",
]

def component(name, deps = [], test_deps = None, srcs = None, test_data = [], copts = [], **kwargs):
    """A library of NAME.h and NAME.cc and, given test_deps, its NAME_test.cc.

    Args:
      name: The target, and the stem of its files.
      deps: What the library needs besides Abseil.
      test_deps: What the test needs besides the library and GoogleTest.
      srcs: The sources, where they are not just NAME.cc.
      test_data: Files that the test reads.
      copts: Flags of its own, which cost it the precompiled headers.
      **kwargs: Passed to cc_library.
    """
    is_cold = native.package_name() in _COLD_PACKAGES
    headers = "for_cold_code" if is_cold else "for_components"
    native.cc_library(
        name = name,
        srcs = [name + ".cc"] if srcs == None else srcs,
        hdrs = [name + ".h"],
        copts = copts or (["-O1"] if is_cold else []) + ["-include", "tools/%s.h" % headers],
        deps = deps + ["//tools:" + headers, "@conda//:abseil"],
        linkstatic = True,  # Or //... would link a shared library of each too.
        **kwargs
    )
    if test_deps != None:
        unit_test(name = name + "_test", deps = [name] + test_deps, data = test_data)

def unit_test(name, deps, **kwargs):
    """A GoogleTest binary of NAME.cc."""
    native.cc_test(
        name = name,
        srcs = [name + ".cc"],
        # Tests are mostly templates, which compile far faster unoptimised.
        copts = ["-O0", "-include", "tools/for_tests.h"],
        deps = deps + ["//support:testing", "//tools:for_tests"],
        **kwargs
    )

def proto(name, **kwargs):
    """The C++ library NAME of the file X.proto, where NAME is X_proto.

    Args:
      name: The target.
      **kwargs: Passed to cc_library.
    """
    stem = name.removesuffix("_proto")

    # Not empty where another workspace uses this one.
    root = "./" + Label("//:WORKSPACE").workspace_root
    native.genrule(
        name = name + "_code",
        srcs = [stem + ".proto"],
        outs = [stem + ".pb.h", stem + ".pb.cc"],
        cmd = "$(location @conda//:protoc) -I{0} --cpp_out=$(GENDIR)/{0} $<".format(root),
        tools = ["@conda//:protoc"],
    )
    native.cc_library(
        name = name,
        srcs = [stem + ".pb.cc"],
        hdrs = [stem + ".pb.h"],
        copts = ["-w", "-O1"],
        deps = ["@conda//:protobuf"],
        **kwargs
    )
