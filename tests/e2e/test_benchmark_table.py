"""pytest-benchmark's table is for a user's own benchmarks. The report covers a latency gate's timings."""


def test_only_the_users_own_benchmarks_are_listed(project):
    project.add_classifier(each=2)
    project.plan["gates"]["speed"] = {"check": "latency", "max": {"median_ms": 1e6}}
    run = project.run()
    assert run.code == 0 and "Legend" not in run.output and "Name (time in" not in run.output

    project.pytester.makepyfile(test_mine="def test_my_sum(benchmark): benchmark.pedantic(sum, ([1],))")
    run = project.run()
    assert run.code == 0 and "benchmark: 1 tests" in run.output
    assert "test_my_sum" in run.output and "speed-median_ms" not in run.output
