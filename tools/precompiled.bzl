"""Precompiled headers, for which Bazel has no rule."""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain", "use_cpp_toolchain")

def _precompiled_header(ctx):
    toolchain = find_cpp_toolchain(ctx)
    features = cc_common.configure_features(ctx = ctx, cc_toolchain = toolchain)

    # GCC looks for the result beside the header, and reads the header if the flags differ.
    header = ctx.actions.declare_file(ctx.label.name + ".h")
    result = ctx.actions.declare_file(ctx.label.name + ".h.gch")
    ctx.actions.symlink(output = header, target_file = ctx.file.header)
    variables = cc_common.create_compile_variables(
        cc_toolchain = toolchain,
        feature_configuration = features,
        output_file = result.path,
        source_file = header.path,
        use_pic = True,
        user_compile_flags = ctx.fragments.cpp.copts + ctx.fragments.cpp.cxxopts + ctx.attr.copts,
    )
    how = {"action_name": "c++-compile", "feature_configuration": features}
    ctx.actions.run(
        arguments = ["-x", "c++-header"] +
                    cc_common.get_memory_inefficient_command_line(variables = variables, **how),
        executable = cc_common.get_tool_for_action(**how),
        inputs = [header],
        mnemonic = "Precompile",
        outputs = [result],
        use_default_shell_env = True,
    )
    return CcInfo(
        compilation_context = cc_common.create_compilation_context(headers = depset([header, result])),
    )

precompiled_header = rule(
    attrs = {
        "copts": attr.string_list(doc = "Those of the targets that use it, and more headers to take in."),
        "header": attr.label(allow_single_file = True),
    },
    doc = "The header under the name NAME.h, for the flag -include.",
    fragments = ["cpp"],
    implementation = _precompiled_header,
    toolchains = use_cpp_toolchain(),
)
