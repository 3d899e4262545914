"""The evidence as JUnit XML, for CI."""

from xml.etree import ElementTree

from visado.evidence.records import Evidence
from visado.report import words

_JUNIT_TAGS = {"FAIL": "failure", "INCONCLUSIVE": "failure", "INCOMPLETE": "error"}


def junit_xml(evidence: Evidence, after: str = "<testsuites/>") -> str:
    """After the suites of `after`: a case per entry, and one for the verdict, which can fail alone."""
    suite = ElementTree.Element("testsuite", name=evidence.title)
    properties = ElementTree.SubElement(suite, "properties")  # The schema gives a test case none.
    for result in evidence.gates:
        fields = {"status", "estimate", "low", "high", "min", "max", "basis", "gate_on", "more_cases"}
        figures = result.model_dump(include=fields, exclude_none=True) | (result.counts or {})
        for key, value in figures.items():
            name = f"{result.gate}.{result.name}.{key}"
            ElementTree.SubElement(properties, "property", name=name, value=str(value))
        case = ElementTree.SubElement(suite, "testcase", classname=f"visado.{result.gate}", name=result.name)
        _mark(case, result.status, result.message, result.detail or "")
    ElementTree.SubElement(properties, "property", name="verdict", value=evidence.verdict)
    case = ElementTree.SubElement(suite, "testcase", classname="visado", name="verdict")
    _mark(case, evidence.verdict, evidence.summary, "\n".join(evidence.problems))
    root = ElementTree.fromstring(after)
    root.append(suite)
    root.attrib.setdefault("name", evidence.title)
    for total, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
        for element in (suite, root):
            element.set(total, str(len(element.findall(f".//{tag}"))))
    ElementTree.indent(root)
    return (
        f'<?xml version="1.0" encoding="utf-8"?>\n{words.printable(ElementTree.tostring(root, "unicode"))}\n'
    )


def _mark(case: ElementTree.Element, status: str, message: str, detail: str) -> None:
    if status != "PASS":
        ElementTree.SubElement(case, _JUNIT_TAGS[status], type=status, message=message).text = detail
