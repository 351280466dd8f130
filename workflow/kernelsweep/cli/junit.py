"""The outcome of `check` as JUnit XML, which CI services show beside a pull request."""

import re
from collections.abc import Sequence
from itertools import groupby
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from kernelsweep.tuning.verification import Verified

MOST_MESSAGES = 10  # of one test case
NOT_XML = re.compile("[^\t\n\r -\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def junit_text(results: Sequence[Verified]) -> str:
    root = Element("testsuites", name="kernelsweep check")
    for (device, name), own in groupby(results, lambda r: (r.device, r.outcomes[0].operation)):
        suite = SubElement(root, "testsuite", name=f"{name} on {device}")
        suite.extend(list(map(_test_case, own)))
        _count(suite)
    _count(root)
    indent(root)
    return NOT_XML.sub("\ufffd", tostring(root, "unicode", xml_declaration=True)) + "\n"


def _test_case(result: Verified) -> Element:
    first, failures = result.outcomes[0], result.failures
    names = {"classname": f"{first.operation}.{first.implementation}", "name": first.size}
    case = Element("testcase", names, time=f"{result.seconds:.3f}")
    if failures:
        messages = [each.to_row()["message"] for each in failures[:MOST_MESSAGES]]
        heading = f"{len(failures)} of {len(result.outcomes)} configurations fail."
        failure = SubElement(case, "failure", type=failures[0].trial.status, message=messages[0])
        failure.text = "\n\n".join([heading, *messages])
    elif not result.passes:
        SubElement(case, "skipped", message=first.trial.message)
    elif first.check == "compile":
        SubElement(case, "skipped", message="compiled, but not run without a GPU")
    return case


def _count(parent: Element) -> None:
    counted = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for attribute, tag in counted.items():
        parent.set(attribute, str(len(parent.findall(f".//{tag}"))))
