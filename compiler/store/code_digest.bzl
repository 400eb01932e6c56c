"""A digest of compiled code, so that no one has to remember to raise a version."""

def _code_digest(ctx):
    objects = depset([
        file
        for dep in ctx.attr.deps
        for linker_input in dep[CcInfo].linking_context.linker_inputs.to_list()
        for library in linker_input.libraries
        for file in library.pic_objects + library.objects
    ])
    ctx.actions.run_shell(
        inputs = objects,
        outputs = [ctx.outputs.out],
        arguments = [ctx.actions.args().add(ctx.outputs.out).add_all(objects)],
        command = """set -eo pipefail
digest="$(cat "${@:2}" | sha256sum | cut -c1-64)"
cat >"$1" <<END
#include <string_view>
namespace tilewright {
std::string_view CompilerDigest() { return "$digest"; }
}
END""",
    )

code_digest = rule(
    doc = "Writes a source that defines CompilerDigest() as that of deps and all beneath them.",
    implementation = _code_digest,
    attrs = {
        "deps": attr.label_list(providers = [CcInfo]),
        "out": attr.output(mandatory = True),
    },
)
