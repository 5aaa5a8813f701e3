"""Two replicas and PostgreSQL behind deploy/'s proxy, watched by deploy/'s Prometheus."""

import json
import re
import shutil
import socket
import socketserver
import struct
import threading
import time
import urllib.parse
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness.models import GAUSSIAN
from harness.postgres import eventually
from harness.programs import ROOT, run
from viterbi_client import Client, Error

DEPLOY = ROOT / "deploy"
HOSTS = ["127.0.0.2", "127.0.0.3"]


def fetch(url):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(url, timeout=10) as reply:
        return reply.read().decode()


class NameServer(socketserver.BaseRequestHandler):
    """Stands in for Docker's or Kubernetes' DNS: every name's addresses are HOSTS."""

    def handle(self):
        query, connection = self.request
        question = query[12 : query.index(0, 12) + 5]
        hosts = HOSTS if question.endswith(b"\0\1\0\1") else []
        header = query[:2] + struct.pack("!5H", 0x8180, 1, len(hosts), 0, 0)
        record = struct.pack("!HHHIH", 0xC00C, 1, 1, 5, 4)
        answers = b"".join(record + socket.inet_aton(host) for host in hosts)
        connection.sendto(header + question + answers, self.client_address)


class Cluster:
    def __init__(self, start_server, store, free_port):
        self._start_server = start_server
        self._store = store
        self.replica_port = free_port()
        self.metrics_port = free_port()
        self.address = f"127.0.0.1:{free_port()}"
        self.replicas = {}

    def start(self, host):
        self.replicas[host] = self._start_server(
            *("--listen", f"{host}:{self.replica_port}", "--store", self._store),
            *("--metrics-listen", f"{host}:{self.metrics_port}"),
            # The default everywhere but on loopback.
            *("--drain-delay", "5s"),
        )

    def metric(self, host, name):
        text = fetch(f"http://{host}:{self.metrics_port}/metrics")
        return sum(map(float, re.findall(rf"^{name}(?:{{.*}})? (\S+)$", text, re.MULTILINE)))

    def load(self, *flags):
        command = ["--server", self.address, "load", "m", "--format", "json", *flags]
        return json.loads(run("viterbi", *command, timeout=120).stdout)


@pytest.fixture
def cluster(postgres, start_server, spawn, free_port):
    cluster = Cluster(start_server, postgres.url, free_port)
    for host in HOSTS:
        cluster.start(host)
    with socketserver.UDPServer(("127.0.0.1", 0), NameServer) as names:
        threading.Thread(target=names.serve_forever, daemon=True).start()
        settings = {
            "PROXY_LISTEN": cluster.address,
            "REPLICAS": f"replica:{cluster.replica_port}",
            "NAMESERVER": f"127.0.0.1:{names.server_address[1]}",
        }
        spawn("haproxy", "-db", "-f", DEPLOY / "proxy/haproxy.cfg", env=settings)
        client = Client(cluster.address)
        eventually(lambda: client.register("m", GAUSSIAN))
        # A replica counts as up until its first checks fail.
        time.sleep(2)
        # The calls of this one connection must reach both.
        eventually(
            lambda: (
                client.decode("m", [0.0])
                and all(cluster.metric(host, "viterbi_steps_total") for host in HOSTS)
            )
        )
        yield cluster
        names.shutdown()


def test_restarting_the_replicas_in_turn_under_load_fails_no_call(cluster):
    with ThreadPoolExecutor() as pool:
        loads = {
            rpc: pool.submit(cluster.load, "--rpc", rpc, "--duration", "30s", "--warmup", "0s")
            for rpc in ("decode", "batch", "stream")
        }
        time.sleep(1)
        for host in HOSTS:
            assert cluster.replicas[host].stop() == 0
            cluster.start(host)
            eventually(lambda host=host: cluster.metric(host, "viterbi_steps_total"), timeout=10)
        assert not any(load.done() for load in loads.values())
        for rpc, load in loads.items():
            report = load.result()
            print(f"{rpc}: {report['requests']} requests, {report['errors']} errors")
            assert report["requests"] > 0
            assert report["errors"] == 0, report


def test_a_stream_whose_replica_is_killed_ends_with_the_unbroken_path(cluster):
    steps = np.random.default_rng(7).normal(1.5, 1, 6000)
    client = Client(cluster.address)
    unbroken = client.decode("m", steps, filtered=True)

    def chunks():
        for index, chunk in enumerate(np.split(steps, 60)):
            if index in (15, 30, 45):
                (host,) = [each for each in HOSTS if cluster.metric(each, "viterbi_open_streams")]
                cluster.replicas[host].kill()
                yield chunk
                cluster.start(host)
            else:
                yield chunk

    updates = list(client.decode_stream("m", chunks(), filtered=True))
    assert (
        np.concatenate([update.states for update in updates]).tolist() == unbroken.states.tolist()
    )
    assert updates[-1].log_probability == pytest.approx(unbroken.log_probability, abs=1e-9)
    filtered = np.concatenate([update.filtered for update in updates])
    np.testing.assert_allclose(filtered, unbroken.filtered, rtol=1e-12)


def test_prometheus_evaluates_every_dashboard_and_alert_query(
    cluster, postgres, spawn, free_port, tmp_path
):
    # Prometheus reads only /etc/resolv.conf, so the replicas are listed in place of their name.
    config = shutil.copytree(DEPLOY / "monitoring", tmp_path / "monitoring") / "prometheus.yml"
    targets = json.dumps([f"{host}:{cluster.metrics_port}" for host in HOSTS])
    listed = f"static_configs: [{{targets: {targets}}}]"
    config.write_text(re.sub(r"dns_sd_configs:\n.*", listed, config.read_text()))
    address = f"127.0.0.1:{free_port()}"
    spawn(
        "prometheus",
        f"--config.file={config}",
        f"--storage.tsdb.path={tmp_path / 'series'}",
        f"--web.listen-address={address}",
    )

    def api(path, **parameters):
        url = f"http://{address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        return json.loads(fetch(url))["data"]

    def rules():
        return {rule["name"]: rule for rule in api("rules")["groups"][0]["rules"]}

    eventually(lambda: len(api("query", query="up == 1")["result"]) == len(HOSTS))
    with pytest.raises(Error):
        Client(cluster.address).decode("absent", [0.0])
    for rpc in ("decode", "stream"):
        cluster.load("--rpc", rpc, "--duration", "2s")

    dashboard = json.loads((DEPLOY / "monitoring/dashboard.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    for query in queries:
        filled = query.replace("$instance", ".*").replace("$__rate_interval", "1m")
        eventually(lambda filled=filled: api("query", query=filled)["result"], timeout=30)

    eventually(lambda: all(rule["health"] == "ok" for rule in rules().values()))
    # A rule on a misspelt metric evaluates too, and never fires.
    used = {name for rule in rules().values() for name in re.findall(r"viterbi_\w+", rule["query"])}
    assert used <= set(api("label/__name__/values"))
    assert rules()["ViterbiStoreDown"]["state"] == "inactive"
    postgres.crash()
    eventually(lambda: rules()["ViterbiStoreDown"]["state"] == "pending")
    print(f"{len(queries)} dashboard queries gave data and {len(rules())} alert rules evaluated")
