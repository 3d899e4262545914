from checking import checked


def test_the_report_gives_each_method_once_and_the_effective_size(project):
    project.add_counts(tp=90, fp=5, fn=10, tn=95)
    project.plan["gates"] = {
        name: {"rule": "half", "min": {name: 0.5}} for name in ("sensitivity", "auc", "mcc")
    }
    run = checked(project)
    (shares,) = (line for line in run.verdict["methods"] if line.startswith("Bounds of sensitivity"))
    assert "specificity" in shares and "Clopper-Pearson's interval at the effective sample size" in shares
    assert any(line.startswith("Bounds of auc") and "pROC" in line for line in run.verdict["methods"])
    assert [run.entry(name, name)["effective_size"] for name in project.plan["gates"]] == [100, 100, None]
    assert "effective sample size 100" in (project.reports / "report.html").read_text(encoding="utf-8")
