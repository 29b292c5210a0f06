"""The ecosystems whose installs are inferred, in the order in which they run."""

from core.environment.managers import bundler, cargo, composer, go, gradle, maven
from core.environment.managers.javascript import ecosystem as javascript
from core.environment.managers.python import ecosystem as python

ECOSYSTEMS = (
    python.ECOSYSTEM,
    javascript.ECOSYSTEM,
    go.ECOSYSTEM,
    cargo.ECOSYSTEM,
    maven.ECOSYSTEM,
    gradle.ECOSYSTEM,
    bundler.ECOSYSTEM,
    composer.ECOSYSTEM,
)
