"""A test record in the XML that CI servers read."""

from __future__ import annotations

import re
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from tfrefit.core.checks import Status
from tfrefit.verify.record import TestRecord

_TAGS = {Status.FAILED: "failure", Status.NOT_RUN: "skipped"}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]")


def junit_xml(record: TestRecord) -> bytes:
    statuses = [check.status for check in record.checks]
    suites = Element("testsuites")
    suite = SubElement(
        suites,
        "testsuite",
        name=record.wheel,
        tests=str(len(statuses)),
        failures=str(statuses.count(Status.FAILED)),
        skipped=str(statuses.count(Status.NOT_RUN)),
        errors="0",
    )
    for check in record.checks:
        case = SubElement(suite, "testcase", classname="tf-refit", name=check.name, time=str(check.seconds))
        if check.status in _TAGS:
            SubElement(case, _TAGS[check.status], message=_NOT_XML.sub("", check.detail))
    indent(suites)
    return bytes(tostring(suites, encoding="utf-8", xml_declaration=True))
