import pytest

from devtools.airflow import Airflow
from devtools.postgres import fresh_database
from tests.site import Site


class Deployment:
    """An Airflow and its warehouse. Each feed has a folder and a table of its own name."""

    def __init__(self, airflow, site):
        self.airflow, self.site = airflow, site

    def feed(self, name, more="", source="", file="{date}.csv"):
        (self.airflow.dags / "feeds" / f"{name}.yaml").write_text(
            f"name: {name}\n"
            f'source: {{root: {self.site.root / name}, file: "{file}", poll: 1s, {source or "ready: rename"}}}\n'
            f"target: {{table: {name}, key: id}}\ncolumns: {{id: int, v: text}}\n{more}\n"
        )

    def drop(self, feed, name, rows):
        self.site.write(f"id,v\n{rows}", name=f"{feed}/upload.part").rename(self.site.root / feed / name)

    def loads(self, feed):
        if not self.site.value("select to_regclass('csv_ingest.loads')"):
            return []
        return self.site.sql("select file, status from csv_ingest.loads where feed = %s order by id", feed)


@pytest.fixture(scope="module")
def settings():
    return {}


@pytest.fixture(scope="module")
def deployment(server, tmp_path_factory, settings):
    folder = tmp_path_factory.mktemp("airflow")
    with (
        fresh_database(server) as dsn,
        Site(dsn, folder) as site,
        Airflow(folder / "home", server, dsn, **settings) as airflow,
    ):
        yield Deployment(airflow, site)
