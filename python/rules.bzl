"""Python programs and tests that can import tilewright."""

def python_program(name, data = [], **kwargs):
    """Runs NAME.py of this package.

    Args:
      name: The target, and the stem of its file.
      data: Other files that it needs.
      **kwargs: Passed to sh_binary.
    """
    native.sh_binary(
        name = name,
        srcs = ["//python:launch.sh"],
        args = ["-P", "-m", native.package_name().replace("/", ".") + "." + name],
        data = [name + ".py", "//python:package"] + data,
        **kwargs
    )

def python_test(name, data = [], **kwargs):
    """Runs pytest on NAME.py of this package.

    Args:
      name: The target, and the stem of its file.
      data: Other files that it needs.
      **kwargs: Passed to sh_test.
    """
    native.sh_test(
        name = name,
        srcs = ["//python:launch.sh"],
        args = ["-m", "pytest", "-q", "-p", "no:cacheprovider", "$(location %s.py)" % name],
        data = [name + ".py", "//python:package"] + data,
        **kwargs
    )
