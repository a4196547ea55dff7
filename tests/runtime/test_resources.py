import pytest

from jaxseg.runtime import resources


def test_the_cores_are_those_of_the_quota_and_not_of_the_host(monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 64)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(64)), raising=False)
    monkeypatch.setattr("joblib.externals.loky.backend.context._cpu_count_cgroup", lambda _: 2)
    assert resources.cores.__wrapped__() == 2


@pytest.mark.parametrize(
    "files",
    [
        {"job/memory.max": "5000", "job/memory.stat": "anon 2000\nfile 2500", "job/step/memory.max": "max"},
        {"memory/job/step/memory.limit_in_bytes": "5000", "memory/job/step/memory.stat": "total_rss 2000"},
    ],
)
def test_free_memory_is_what_a_control_group_leaves(tmp_path, monkeypatch, files):
    for name, text in (files | {"membership": "0::/job/step"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(resources, "_CGROUPS", tmp_path)
    monkeypatch.setattr(resources, "_MEMBERSHIPS", tmp_path / "membership")
    assert resources.free_memory() == 3000
