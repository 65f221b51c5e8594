"""One small local Spark session, to which tests add catalogs."""

from pathlib import Path
from typing import Any

from support import CACHE, unique
from support.access import Access

SETTINGS = {
    "spark.master": "local[2]",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.memory": "1500m",
    # The tests are short, so the optimising compiler and generated code cost more than they save.
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.shuffle.partitions": "1",
    "spark.default.parallelism": "1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "ERROR",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
}
# Those are tuned to start quickly. Benchmarks add these, to run quickly.
FAST = {
    "spark.master": "local[*]",
    "spark.driver.memory": "4g",
    "spark.driver.extraJavaOptions": "",
    "spark.sql.codegen.wholeStage": "true",
}


class Spark:
    def __init__(self, home: Path, settings: dict[str, str] | None = None) -> None:
        # Imported late: most test processes never need it.
        from pyspark.sql import SparkSession

        jars = sorted(str(jar) for jar in (CACHE / "spark-jars").glob("*.jar"))
        assert jars, "Spark's Iceberg jars are missing: run `./test install`"
        paths = {"spark.driver.extraClassPath": ":".join(jars), "spark.sql.warehouse.dir": str(home)}
        self.session = SparkSession.builder.config(
            map={**SETTINGS, **paths, **(settings or {})}
        ).getOrCreate()

    def add_catalog(
        self,
        access: Access,
        *,
        remote_signing: bool = False,
        token: str | None = None,
        properties: dict[str, str] | None = None,
    ) -> str:
        """Adds a REST catalog and returns its name. A bearer `token` stands in for the key."""
        settings = {"type": "rest", "uri": access.uri}
        settings |= {"token": token} if token else {"credential": access.credential}
        if remote_signing:
            settings["header.X-Iceberg-Access-Delegation"] = "remote-signing"
        return self.define_catalog(settings | (properties or {}))

    def define_catalog(self, settings: dict[str, str]) -> str:
        name = unique("lake")
        self.session.conf.set(f"spark.sql.catalog.{name}", "org.apache.iceberg.spark.SparkCatalog")
        # With its cache, Spark would not see what other clients commit for half a minute.
        for key, value in ({"cache-enabled": "false"} | settings).items():
            self.session.conf.set(f"spark.sql.catalog.{name}.{key}", value)
        return name

    def sql(self, statement: str) -> list[tuple[Any, ...]]:
        return [tuple(row) for row in self.session.sql(statement).collect()]


class Warehouse:
    """A catalog that is only a folder, and knows nothing of Floeberg. `url` is the folder's other name."""

    def __init__(self, spark: Spark, folder: Path, url: str = "", **properties: str) -> None:
        self.spark, self.folder = spark, folder
        self.name = spark.define_catalog(
            {"type": "hadoop", "warehouse": url or f"file:{folder}"} | properties
        )

    def run(self, script: str) -> list[tuple[Any, ...]]:
        """Runs statements in which `{c}` is the catalog, and gives the rows of the last."""
        return [self.spark.sql(statement) for statement in script.format(c=self.name).split(";")][-1]

    def metadata(self, table: str) -> str:
        """The path of the table's current document."""
        folder = self.folder.joinpath(*table.split("."), "metadata")
        [path] = folder.glob(f"v{(folder / 'version-hint.text').read_text()}.*metadata.json")
        return str(path)
