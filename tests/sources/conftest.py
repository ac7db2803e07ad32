import pytest
from stand_ins import KEY, Bucket, Cds, Files, arco_files


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr("rainahead.sources.web.FIRST_WAIT_S", 0)
    monkeypatch.setattr("rainahead.sources.cds.FIRST_POLL_S", 0)
    monkeypatch.setattr("rainahead.sources.cds_client.OUTAGE_WAIT_S", 0)
    monkeypatch.setattr("rainahead.sources.cds_client.LONGEST_OUTAGE_S", 20)


@pytest.fixture
def cds(monkeypatch):
    with Cds() as server:
        monkeypatch.setenv("CDSAPI_URL", server.url)
        monkeypatch.setenv("CDSAPI_KEY", KEY)
        yield server


@pytest.fixture(scope="session")
def arco_archive(tmp_path_factory):
    return arco_files(tmp_path_factory.mktemp("arco") / "era5.zarr")


@pytest.fixture
def arco(monkeypatch, arco_archive):
    with Files() as server:
        server.files = dict(arco_archive)
        monkeypatch.setenv("RAINAHEAD_ARCO_URL", server.url)
        yield server


@pytest.fixture
def bucket(monkeypatch):
    with Bucket() as server:
        monkeypatch.setenv("RAINAHEAD_MRMS_URL", server.url)
        yield server


@pytest.fixture
def ngl(monkeypatch):
    with Files() as server:
        monkeypatch.setenv("RAINAHEAD_NGL_URL", server.url)
        yield server
