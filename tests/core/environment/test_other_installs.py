"""Go, Cargo, Maven, Gradle, Bundler and Composer: the real programs in the sandbox, with local registries."""

import hashlib
import json
import os
import shutil
import subprocess
import tarfile
import zipfile
from contextlib import asynccontextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from core.checks.running.trials import Subject, Trials
from core.config.journeys import BrowserSettings
from core.environment import registries
from core.environment.environment import WorkspaceCallbacks
from core.environment.registry_settings import maven, others
from tests.core.go_library import compiled_library
from tests.core.workspace.bench import SECRETS, Agent, put, sh
from tests.standins.company import Authority, company_proxy, registry
from tests.support import commit_files, require, server_program

DEBIAN_JARS = Path("/usr/share/maven-repo")
PASSED, FAILED = ("passed", "1 passed"), ("failed", "1 failed")


class Shop:
    """A repository, on a machine with an empty home folder and a folder for a registry."""

    def __init__(self, bench, monkeypatch):
        self.bench, self.monkeypatch = bench, monkeypatch
        self.home, self.registry = bench.root / "home", bench.root / "registry"
        for folder in (self.home, self.registry):
            folder.mkdir()
        for name in [name for name in os.environ if name.startswith(("GO", "CARGO_", "XDG_", "BUNDLE_"))]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("RUSTUP_HOME", os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup")))
        monkeypatch.setenv("HOME", str(self.home))

    def uses(self, find, *programs):
        # Asking the other managers for their registries would only take time.
        self.monkeypatch.setattr(registries, "_FINDERS", [find])
        for program in (each for each in programs if not shutil.which(each)):
            folder = Path(server_program(program)).resolve().parent
            self.monkeypatch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{folder}")

    def commit(self, files, then=""):
        """`then` is what a developer runs before committing, such as a command that writes a lock file."""
        put(self.bench.repo, files)
        subprocess.run(["bash", "-c", then], cwd=self.bench.repo, check=True)
        self.bench.commit({})

    @asynccontextmanager
    async def thread(self, **settings):
        self.bench.configure(**settings)
        async with self.bench.open(callbacks=WorkspaceCallbacks(run_id="run")) as self.workspace:
            yield self.workspace

    async def problem(self):
        [problem] = await self.workspace.provide()
        return problem.partition("\n")[0]

    async def relock(self):
        assert "[Installed. It updated " in (text := await Agent(self.workspace).text("setup")), text

    async def after(self, edit):
        """What a trial makes of the files. By then the registry is gone."""
        assert not (await self.workspace.provide())
        shutil.rmtree(self.registry, ignore_errors=True)
        await sh(self.workspace, edit)
        plan, base = await self.workspace.plan(), self.workspace.base
        trials = Trials(self.bench.workspaces, SECRETS, "one", "shop", base, 1, BrowserSettings(), plan)
        [attempt] = (await trials.run(Subject(await self.workspace.snapshot()), plan.checks)).values()
        print(attempt.tail)
        outcome = attempt.problem or ("passed" if attempt.passed else "failed")
        return outcome, str(attempt.tally.counts) if attempt.tally else attempt.tail


@pytest.fixture
def shop(bench, monkeypatch):
    return Shop(bench, monkeypatch)


# Go

GO_SHOP = {
    "go.mod": "module example.test/shop\n\ngo 1.19\n\nrequire example.test/tax v1.0.0\n",
    "shop.go": 'package shop\n\nimport "example.test/tax"\n\nfunc Total() int { return 100 + tax.Rate }\n',
    "shop_test.go": (
        'package shop\n\nimport "testing"\n\n'
        "func TestTotal(t *testing.T) { if Total() != 120 { t.Fail() } }\n"
    ),
}


@pytest.fixture
def go_shop(shop, monkeypatch):
    shop.uses(others.find_go, "go")
    folder, manifest = shop.registry / "example.test/tax/@v", "module example.test/tax\n"
    put(folder, {"list": "v1.0.0\n", "v1.0.0.info": '{"Version": "v1.0.0"}', "v1.0.0.mod": manifest})
    with zipfile.ZipFile(folder / "v1.0.0.zip", "w") as archive:
        archive.writestr("example.test/tax@v1.0.0/go.mod", manifest)
        archive.writestr("example.test/tax@v1.0.0/tax.go", "package tax\n\nconst Rate = 20\n")
    monkeypatch.setenv("GOPROXY", shop.registry.as_uri())
    monkeypatch.setenv("GOSUMDB", "off")
    return shop


async def test_go_obeys_its_sums_and_then_tests_offline(go_shop):
    go_shop.commit(GO_SHOP | {"go.sum": ""})
    async with go_shop.thread(**compiled_library()):
        assert "Run `go mod tidy`" in await go_shop.problem()
        await go_shop.relock()
        assert await go_shop.after("echo '// Fine.' >> shop.go") == PASSED
        assert await go_shop.after("sed -i s/100/90/ shop.go") == FAILED


async def test_a_vendored_go_workspace_is_tested_as_one(go_shop):
    test = GO_SHOP["shop_test.go"].replace("Total()", "shop.Total()")
    files = {f"shop/{name}": text for name, text in GO_SHOP.items()} | {
        "go.work": "go 1.22\n\nuse (\n\t./shop // the first\n\t./till\n)\n",
        "till/go.mod": "module example.test/till\n\ngo 1.19\n",
        "till/a_test.go": test.replace('"testing"', '("testing"; "example.test/shop")'),
    }
    go_shop.commit(files, then="go work vendor && go clean -modcache")
    shutil.rmtree(go_shop.registry)
    async with go_shop.thread(**compiled_library()):
        assert await go_shop.after("echo '// Fine.' >> shop/shop.go") == ("passed", "2 passed")


async def test_a_go_that_cannot_be_had_is_named(go_shop):
    go_shop.commit({"go.mod": "module shop\n\ngo 1.999.0\n"})
    async with go_shop.thread() as workspace:
        assert "The project needs Go 1.999.0" in (await workspace.provide())[-1]


# Cargo

RUST_SHOP = {
    "Cargo.toml": '[workspace]\nmembers = ["shop"]\nresolver = "2"\n',
    "shop/Cargo.toml": '[package]\nname = "shop"\nversion = "0.1.0"\n[dependencies]\ntax = "1"\n',
    "shop/src/lib.rs": "#[test]\nfn total() { assert_eq!(100 + tax::RATE, 120) }\n",
}


@pytest.fixture
def rust_shop(shop):
    """Its registry's index is a git repository, as the public one's used to be."""
    shop.uses(others.find_cargo, "cargo")
    crate, index = shop.registry / "tax-1.0.0", shop.registry / "index"
    manifest = '[package]\nname = "tax"\nversion = "1.0.0"\n'
    put(crate, {"Cargo.toml": manifest, "src/lib.rs": "pub const RATE: i32 = 20;"})
    with tarfile.open(packed := index.with_name("tax.crate"), "w:gz") as archive:
        archive.add(crate, crate.name)
    entry = {"name": "tax", "vers": "1.0.0", "deps": [], "features": {}}
    entry["cksum"] = hashlib.sha256(packed.read_bytes()).hexdigest()
    files = {
        "config.json": json.dumps({"dl": f"{index.as_uri()}/{{crate}}.crate"}),
        "3/t/tax": json.dumps(entry),
    }
    commit_files(index, files | {"tax.crate": packed.read_bytes()})
    shop.mirror = f'[source.crates-io]\nreplace-with = "own"\n[source.own]\nregistry = "{index.as_uri()}"\n'
    return shop


async def test_cargo_obeys_its_lock_and_then_tests_offline(rust_shop):
    rust_shop.commit(RUST_SHOP | {".cargo/config.toml": rust_shop.mirror, "Cargo.lock": "version = 3\n"})
    async with rust_shop.thread(mounts=[rust_shop.registry]):
        assert "Cargo.lock disagrees" in await rust_shop.problem()
        await rust_shop.relock()
        assert await rust_shop.after("echo '// Fine.' >> shop/src/lib.rs") == PASSED
        assert await rust_shop.after("sed -i s/100/90/ shop/src/lib.rs") == FAILED


async def test_crates_from_the_machines_mirror_are_still_found_after_setup(rust_shop):
    put(rust_shop.home, {".cargo/config.toml": rust_shop.mirror})
    rust_shop.commit(RUST_SHOP, then="cargo generate-lockfile")
    async with rust_shop.thread():
        assert await rust_shop.after("true") == PASSED


async def test_cargo_works_with_no_lock_and_a_pin_that_the_machine_lacks(rust_shop):
    pin = '[toolchain]\nchannel = "1.2.3"\ncomponents = ["miri"]\n'
    rust_shop.commit(RUST_SHOP | {"rust-toolchain.toml": pin, ".cargo/config.toml": rust_shop.mirror})
    async with rust_shop.thread(mounts=[rust_shop.registry]):
        assert "rust-toolchain.toml asks for Rust 1.2.3" in await rust_shop.problem()
        assert await rust_shop.after("test ! -e Cargo.lock") == PASSED


async def test_vendored_crates_need_no_setup(rust_shop):
    put(rust_shop.home, {".cargo/config.toml": rust_shop.mirror})
    vendor = "cargo vendor --respect-source-config > a && rm -r ~/.cargo && install -D a .cargo/config.toml"
    rust_shop.commit(RUST_SHOP, then=vendor)
    async with rust_shop.thread() as workspace:
        assert (await workspace.plan()).setup == ""
        assert await rust_shop.after("echo '// Fine.' >> shop/src/lib.rs") == PASSED


# Maven and Gradle

JAVA_SHOP = {
    "tax/src/main/java/Tax.java": "public class Tax { public static int rate() { return 20; } }",
    "shop/src/test/java/ShopTest.java": """public class ShopTest {
        @org.junit.Test public void total() { org.junit.Assert.assertEquals(20, Tax.rate()); }
        @org.junit.Test public void marks() throws Exception { new java.io.File("ran").createNewFile(); }
    }""",
}


def coordinates(group, artifact, version):
    return f"<groupId>{group}</groupId><artifactId>{artifact}</artifactId><version>{version}</version>"


def pom(body):
    return f'<project xmlns="http://maven.apache.org/POM/4.0.0"><modelVersion>4.0.0</modelVersion>{body}</project>'


def maven_shop():
    plugins = ""
    for name in ("resources", "compiler", "surefire"):
        jars = list(DEBIAN_JARS.glob(f"org/apache/maven/plugins/maven-{name}-plugin/*/*.jar"))
        require(jars, f"Maven's {name} plugin is not installed; .ci/run shows how to get it")
        version = jars[0].parent.name
        plugins += (
            f"<plugin>{coordinates('org.apache.maven.plugins', f'maven-{name}-plugin', version)}</plugin>"
        )
    own = coordinates("test.shop", "all", "1.0")
    needed = (coordinates("test.shop", "tax", "1.0"), coordinates("junit", "junit", "4.x"))
    dependencies = "".join(f"<dependency>{each}</dependency>" for each in needed)
    return JAVA_SHOP | {
        "pom.xml": pom(
            f"{own}<packaging>pom</packaging><modules><module>tax</module><module>shop</module></modules>"
            "<properties><maven.compiler.source>8</maven.compiler.source>"
            f"<maven.compiler.target>8</maven.compiler.target></properties><build><plugins>{plugins}</plugins></build>"
        ),
        "tax/pom.xml": pom(f"<parent>{own}</parent><artifactId>tax</artifactId>"),
        "shop/pom.xml": pom(
            f"<parent>{own}</parent><artifactId>shop</artifactId><dependencies>{dependencies}</dependencies>"
        ),
    }


def gradle_shop(url):
    script = f"plugins {{ id 'java' }}\nrepositories {{ maven {{ url = '{url}' }} }}\n"
    script += "dependencies {\n  implementation project(':tax')\n  testImplementation 'junit:junit:4.x'\n}\n"
    return JAVA_SHOP | {
        "settings.gradle": "include 'tax', 'shop'\n",
        "tax/build.gradle": "plugins { id 'java' }\n",
        "shop/build.gradle": script,
    }


class Jars(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture
def jars(shop, monkeypatch):
    """Behind a company's proxy and under its authority, since Java reads the usual variables for neither."""
    require((DEBIAN_JARS / "junit").exists(), "junit4 is not installed; .ci/run shows how to get it")
    authority, handler = Authority(shop.home), partial(Jars, directory=DEBIAN_JARS)
    with registry(authority, "jars.test", handler=handler) as server, company_proxy("jars.test") as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
        monkeypatch.setenv("SSL_CERT_FILE", str(authority.file))
        yield server.url


@pytest.mark.parametrize("program", ["mvn", "gradle"])
async def test_java_fetches_what_its_tests_load_and_keeps_no_class(shop, jars, program):
    shop.uses(maven.find_maven, program, "javac")
    mirror = f"<mirror><id>own</id><mirrorOf>*</mirrorOf><url>{jars}</url></mirror>"
    put(shop.home, {".m2/settings.xml": f"<settings><mirrors>{mirror}</mirrors></settings>"})
    shop.commit(maven_shop() if program == "mvn" else gradle_shop(jars))
    # These only make Java start sooner.
    async with shop.thread(env={"_JAVA_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}) as workspace:
        assert not await workspace.provide()
        assert await sh(workspace, "find . -name '*.class' -o -name ran") == ""
        tax = "tax/src/main/java/Tax.java"
        assert await shop.after(f"echo '// Fine.' >> {tax}") == ("passed", "2 passed")
        assert await shop.after(f"sed -i s/20/21/ {tax}") == ("failed", "1 passed, 1 failed")


# Bundler


def gemspec(name, more=""):
    fields = f's.name = "{name}"\ns.version = "1.0.0"\ns.summary = "x"\ns.authors = ["x"]\n'
    return f'Gem::Specification.new do |s|\n{fields}s.files = Dir["lib/*"]\n{more}end\n'


@pytest.fixture
def ruby_files(shop):
    shop.uses(others.find_ruby, "ruby", "bundle")
    put(shop.registry, {"tax.gemspec": gemspec("tax"), "lib/tax.rb": "RATE = 20\n"})
    index = """
        Gem::Package.build(spec = Gem::Specification.load("tax.gemspec"))
        FileUtils.mkdir_p(%w[gems quick/Marshal.4.8])
        FileUtils.mv("tax-1.0.0.gem", "gems")
        File.binwrite("quick/Marshal.4.8/tax-1.0.0.gemspec.rz", Zlib.deflate(Marshal.dump(spec)))
        File.binwrite("specs.4.8.gz", Zlib.gzip(Marshal.dump([["tax", spec.version, "ruby"]])))
        File.binwrite("prerelease_specs.4.8.gz", Zlib.gzip(Marshal.dump([])))
    """
    command = ["ruby", "-rrubygems/package", "-rzlib", "-rfileutils", "-e", index]
    subprocess.run(command, cwd=shop.registry, check=True)
    return {
        "Gemfile": f'source "{shop.registry.as_uri()}"\ngemspec\n',
        "shop.gemspec": gemspec("shop", 's.add_dependency "tax"\n'),
        "lib/shop.rb": 'require "tax"\nTOTAL = 100 + RATE\n',
        "test/shop_test.rb": 'require "shop"\nputs TOTAL\nexit(TOTAL == 120)\n',
    }


async def test_bundler_obeys_its_lock_and_then_tests_offline(shop, ruby_files):
    files = ruby_files | {"shop.gemspec": gemspec("shop")}
    shop.commit(files, then="""bundle lock && echo 'gem "tax"' >> Gemfile""")
    async with shop.thread(mounts=[shop.registry]):
        assert "Gemfile.lock disagrees" in await shop.problem()
        await shop.relock()
        assert await shop.after("sed -i s/1.0.0/1.0.1/ shop.gemspec") == ("passed", "120")
        assert await shop.after("sed -i s/100/90/ lib/shop.rb") == ("failed", "110")


async def test_bundler_works_with_no_lock_and_from_its_cache_folder(shop, ruby_files):
    shop.commit(
        ruby_files | {"vendor/cache/tax-1.0.0.gem": (shop.registry / "gems/tax-1.0.0.gem").read_bytes()}
    )
    async with shop.thread():
        assert await shop.after("test ! -e Gemfile.lock") == ("passed", "120")


async def test_ruby_with_no_gem_uses_the_machines_rspec(shop):
    shop.uses(others.find_ruby, "ruby", "rspec")
    spec = 'require "shop"\ndescribe("total") { it { expect(TOTAL).to eq 120 } }\n'
    shop.commit({"Gemfile": "", ".rspec": "", "lib/shop.rb": "TOTAL = 120\n", "spec/shop_spec.rb": spec})
    async with shop.thread():
        assert (await shop.after("echo '# Fine.' >> lib/shop.rb"))[0] == "passed"
        assert (await shop.after("sed -i s/120/90/ lib/shop.rb"))[0] == "failed"


# Composer


def php_shop(shop, **more):
    """`shop/till` is in the repository, and is copied into vendor."""
    shop.uses(others.find_composer, "php", "composer", "phpunit")
    for name, version in (("tax", "1.0.0"), ("tax", "1.1.0"), ("tips", "1.0.0")):
        with zipfile.ZipFile(shop.registry / f"{name}-{version}.zip", "w") as archive:
            manifest = {"name": f"far/{name}", "version": version, "autoload": {"classmap": ["."]}}
            # With a fixed time, or the lock file's checksum wouldn't fit the next archive.
            archive.writestr(zipfile.ZipInfo("composer.json"), json.dumps(manifest))
            archive.writestr(zipfile.ZipInfo("a.php"), f"<?php class {name} {{ const RATE = 20; }}")
    repositories = [
        {"type": "artifact", "url": str(shop.registry)},
        {"type": "path", "url": "till", "options": {"symlink": False}},
    ]
    # This turns the public registry off, by the name that Composer has for it.
    manifest = {"repositories": [*repositories, {"packagist": False}], "autoload": {"classmap": ["src"]}}
    return {
        "composer.json": json.dumps(manifest | {"require": {"far/tax": "1.0.0", "shop/till": "*"}} | more),
        "till/composer.json": '{"name": "shop/till", "version": "1.0.0", "autoload": {"classmap": ["."]}}',
        "till/Till.php": "<?php class Till { const NET = 100; }",
        "src/Shop.php": "<?php class Shop { const TOTAL = Till::NET + tax::RATE; }",
        "phpunit.xml": (
            '<phpunit bootstrap="vendor/autoload.php"><testsuites><testsuite name="all">'
            "<directory>tests</directory></testsuite></testsuites></phpunit>"
        ),
        "tests/ShopTest.php": (
            r"<?php class ShopTest extends PHPUnit\Framework\TestCase "
            "{ function testTotal() { $this->assertSame(120, Shop::TOTAL); } }"
        ),
    }


async def test_composer_obeys_its_lock_and_tests_the_files_in_hand(shop):
    shop.commit(php_shop(shop), then="composer update -n --no-install")
    shop.commit(php_shop(shop, require={"far/tax": "^1.0", "far/tips": "*", "shop/till": "*"}))
    async with shop.thread(mounts=[shop.registry]) as workspace:
        assert "composer update far/tips" in await shop.problem()
        await shop.relock()
        assert "tax-1.0.0" in await sh(workspace, "cat composer.lock")
        assert await shop.after("mv src/Shop.php src/Moved.php") == PASSED
        assert await shop.after("sed -i s/100/90/ till/Till.php") == FAILED


@pytest.mark.parametrize(
    ("required", "line"),
    [({"php": "^5.3"}, "needs PHP ^5.3"), ({"ext-none": "*"}, "lacks the extension none")],
)
async def test_what_php_lacks_is_named(shop, required, line):
    shop.commit(php_shop(shop, require={"far/tax": "*"} | required))
    async with shop.thread(mounts=[shop.registry]) as workspace:
        assert line in (await workspace.provide())[-1]
