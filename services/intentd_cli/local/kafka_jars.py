"""Java, and Apache Kafka's jars as Maven resolves them."""

import os
import re
import subprocess
from pathlib import Path

from intentd_cli.local.cache import cached, progress
from intentd_cli.local.errors import LocalStackError
from intentd_cli.local.programs import WITHOUT_PROGRAMS, find_or_install, version_at_least

KAFKA_VERSION = "4.4.0"

_COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.7.0:copy-dependencies"
_POM = f"""\
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>intentd</groupId><artifactId>local-kafka</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId>
      <version>{KAFKA_VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.logging.log4j</groupId><artifactId>log4j-slf4j-impl</artifactId>
      <version>2.25.5</version>
    </dependency>
  </dependencies>
</project>
"""


def java_program() -> Path:
    return find_or_install("java", "openjdk >=17,<22", version_at_least(17))


def kafka_jars() -> Path:
    """The folder of Kafka's jars, fetched on first use."""
    return cached(f"kafka {KAFKA_VERSION}", _fetch) / "libs"


def _fetch(folder: Path) -> None:
    java_home = _home_of(java_program())
    maven = find_or_install("mvn", "maven >=3.6,<4")
    progress(f"Fetching Apache Kafka {KAFKA_VERSION} with Maven into {folder} (first time only) ...")
    (folder / "pom.xml").write_text(_POM)
    fetch = subprocess.run(
        [maven, "--batch-mode", "--quiet", _COPY_JARS, "-DoutputDirectory=libs"],
        cwd=folder,
        env=os.environ | {"JAVA_HOME": java_home},
        capture_output=True,
        text=True,
    )
    if fetch.returncode != 0:
        cause = "\n".join((fetch.stdout + fetch.stderr).splitlines()[:2])
        raise LocalStackError(
            f"Maven can't fetch Kafka {KAFKA_VERSION}:\n{cause}\n"
            "Check the network and the mirrors in ~/.m2/settings.xml. Behind a proxy with its own CA, "
            f"set MAVEN_OPTS=-Djavax.net.ssl.trustStore=FILE. {WITHOUT_PROGRAMS}"
        )


def _home_of(java: Path) -> str:
    """Asks Java itself, because the program on PATH may be a version manager's shim."""
    answer = subprocess.run([java, "-XshowSettings:properties", "-version"], capture_output=True, text=True)
    found = re.search(r"java\.home = (.+)", answer.stderr)
    return found[1] if found else str(java.resolve().parent.parent)
