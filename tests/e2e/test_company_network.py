"""The only way out is the service's HTTPS_PROXY, and the registries are under a private authority."""

import json
import shutil

from tests.core.workspace.servers import GET
from tests.e2e.world import open_world
from tests.standins.company import PASSWORD, TOKEN, Authority, company_proxy, registry
from tests.standins.model import call
from tests.support import commit_files, require, until

FILES = {
    "requirements.txt": "acme-tax\n",
    "package.json": json.dumps({"name": "shop", "dependencies": {"acme-tax": "1.0.0"}}),
}


async def test_installs_go_through_the_proxy_and_the_list_of_hosts_still_binds(tmp_path):
    require(shutil.which("npm"), "npm is not installed")
    authority = Authority(tmp_path)
    # Only the proxy knows these names.
    names = ("mirror.acme.test", "files.acme.test")
    with registry(authority, *names) as mirror, company_proxy(*names) as proxy:
        # Slack is outside too.
        proxy.names["127.0.0.1"] = "127.0.0.1"
        variables = {
            "HTTPS_PROXY": proxy.url,
            "NO_PROXY": "localhost,127.0.0.1",
            "NODE_EXTRA_CA_CERTS": str(authority.file),
            "PIP_INDEX_URL": f"{mirror.url}/simple",
            "npm_config_registry": f"{mirror.url}/npm/",
        }
        async with open_world(tmp_path, started=False, variables=variables) as world:
            commit_files(world.repository, FILES)
            await world.start()
            use = "python -c 'import acme_tax; print(acme_tax.RATE)'; node -p 'require(\"acme-tax\").rate'"
            reach = f"env; {GET} {mirror.url}/not-listed"
            root = await world.ask(call("bash", command=use), call("bash", command=reach), "Installed.")
            await until(lambda: root.reactions & {"white_check_mark", "warning"}, "the installs", timeout=120)

            used, reached = world.results(root)
            assert used.startswith("19\n19\n")
            assert f"Refused hosts: {mirror.host}" in reached
            assert not any(secret in reached + world.service.log for secret in (TOKEN, PASSWORD[-9:]))
    assert {host.partition(":")[0] for _, host in proxy.seen} - {"127.0.0.1"} == set(names)
    assert "/not-listed" not in [path for _, path in mirror.seen]
