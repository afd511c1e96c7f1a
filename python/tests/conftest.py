import pytest
from worker import Worker, ship


@pytest.fixture(scope="session")
def entry(tmp_path_factory):
    return ship(tmp_path_factory.mktemp("host"))


@pytest.fixture
def host(entry, tmp_path):
    """Starts a host with the source as `job.py`, and loads its step."""
    workers = []

    def start(source="", files=None, env=None, **options):
        workers.append(Worker(entry, tmp_path / str(len(workers)), {"job.py": source, **(files or {})}, env))
        return workers[-1].load(**options)

    yield start
    for worker in workers:
        worker.stop()
