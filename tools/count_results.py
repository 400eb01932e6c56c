"""Prints "N passed, N failed" for a CI run, and fails if anything did.

It follows Bazel's build events, so a test.xml left by an earlier run never counts.
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse
from xml.etree import ElementTree


def count_cases(result: dict[str, Any]) -> tuple[int, int]:
    """The cases that passed and that failed in one run of a test target."""
    passed = failed = 0
    for output in result.get("testActionOutput", []):
        if output["name"] != "test.xml":
            continue
        try:
            report = ElementTree.parse(unquote(urlparse(output["uri"]).path))
        except (OSError, ElementTree.ParseError):
            return 0, 1
        for case in report.iter("testcase"):
            marks = {child.tag for child in case}
            if marks & {"failure", "error"}:
                failed += 1
            elif "skipped" not in marks and case.get("status") != "notrun":
                passed += 1
    # A crash or a timeout may leave no failed case behind.
    return passed, failed if result.get("status") == "PASSED" else max(failed, 1)


def count_events(path: Path) -> tuple[int, int]:
    """As count_cases, over a build. A target that did not build is one failure."""
    passed = failed = 0
    unbuilt = set()
    for line in path.read_text().splitlines() if path.exists() else []:
        event = json.loads(line)
        target = event["id"].get("targetCompleted") or event["id"].get("targetConfigured")
        if "testResult" in event:
            cases = count_cases(event["testResult"])
            passed += cases[0]
            failed += cases[1]
        elif target and "configured" not in event:
            skipped = event.get("aborted", {}).get("reason") == "SKIPPED"
            if not skipped and not event.get("completed", {}).get("success"):
                unbuilt.add(target["label"])
    return passed, failed + len(unbuilt)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("events", type=Path, help="Bazel's --build_event_json_file")
    parser.add_argument("test_status", type=int, help="Bazel's exit status")
    parser.add_argument("lint_failures", type=int, help="the lint steps that failed")
    args = parser.parse_args()
    passed, failed = count_events(args.events)
    # Bazel can fail before it reaches any target.
    failed = max(failed, int(args.test_status != 0)) + args.lint_failures
    print(f"{passed} passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
