"""What a block needs besides those above it. One with no rule simply runs, in every test run."""

from dataclasses import dataclass

from manual.blocks import read_blocks


@dataclass(frozen=True)
class Rule:
    # How the block starts. The rule is for the first such block of the page.
    start: str = ""
    # Shell commands: what the page asks of its reader, and a check of what the block did.
    before: str = ""
    after: str = ""
    # Why it is left to scripts/slow-checks, or is not run here at all.
    slow: str = ""
    not_run: str = ""


SERVE = "serve --store memory"
SERVE_EXAMPLES = f"{SERVE} --models examples/models"
DOCKER = "needs a Docker engine; check_image.py builds and runs the image with buildah"
LONG_SCRIPT = "one of the project's own long scripts"
GRPCURL = "needs grpcurl"

GENOME = """
viterbi register cpg - <<< '{"states": ["sea", "island"], "initial": [1, 0],
  "transitions": [[0.9, 0.1], [0.1, 0.9]],
  "categorical": {"symbols": ["A", "C", "G", "T"],
                  "probabilities": [[0.5, 0, 0, 0.5], [0, 0.5, 0.5, 0]]}}'
viterbi register chromatin - <<< '{"features": ["CTCF", "H3K9me3"], "initial": [1],
  "transitions": [[1]], "bernoulli": {"probabilities": [[0.5, 0.5]]}}'
printf '>chr22\\nATCGCGAT\\n' | gzip >chr22.fa.gz
printf 'CTCF\\n0\\n1\\n' | gzip >marks.txt.gz
"""
# The feed ends, since `tail` is told that its writer is gone.
SENSOR = """
viterbi register regimes - <<< '{"features": ["level"], "initial": [1], "transitions": [[1]],
  "gaussian": {"means": [0], "variances": [1]}}'
(echo time,level; seq -f %g,0.5 200) >sensor.csv
true & gone=$!; wait $gone
tail() { command tail --pid=$gone "$@"; }
"""
CERTIFICATE = """
openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=localhost \\
  -out server.crt -keyout server.key
"""
# What is installed goes to layers that end with the session.
THROWAWAY_SYSTEM = """
for top in usr var; do
  mkdir -p ~/$top/{upper,work}
  mount -t overlay -o lowerdir=/$top,upperdir=$HOME/$top/upper,workdir=$HOME/$top/work none /$top
done
sudo() { "$@"; }
"""
FRESH_PYTHON = """
cd ~ && git clone --quiet "$ROOT" clone && cd clone
python -m venv ~/venv && source ~/venv/bin/activate
"""
TWO_SERVERS = f"{SERVE_EXAMPLES}; {SERVE_EXAMPLES} --listen 127.0.0.1:50052; await_server 50052"
EMPTY_DATABASE = 'psql "$VITERBI_STORE" -c "DROP SCHEMA public CASCADE; CREATE SCHEMA public"'
REGISTER = "viterbi register weather examples/models/weather.json"
RESTORED = "serve; viterbi show weather"

RULES = {
    "README.md": [
        Rule("scripts/demo", not_run=f"{LONG_SCRIPT}, which .ci/run runs"),
        Rule("docker build", not_run=DOCKER),
    ],
    # The build is done, and must not run again under the other tests.
    "examples/README.md": [
        Rule("scripts/build", before="mkdir scripts; cp /bin/true scripts/build")
    ],
    "docs/api.md": [
        Rule("grpcurl", before=SERVE_EXAMPLES, slow=GRPCURL),
        *[Rule("grpcurl", slow=GRPCURL)] * 4,
        Rule("jq", slow=GRPCURL),
    ],
    "docs/cli.md": [
        Rule("viterbi register", before=SERVE),
        Rule("tail", before=SENSOR),
        Rule("viterbi decode cpg", before=GENOME),
        Rule("scripts/build", not_run="a benchmark that writes a 1 GB file"),
    ],
    "docs/cpp-client.md": [
        # An installed package must work wherever it is moved to.
        Rule(
            "cmake --install",
            after="mv ~/.local ~/moved; ! grep -rl ~/.local ~/moved || exit; mv ~/moved ~/.local",
        ),
        Rule(
            "cpack",
            before=THROWAWAY_SYSTEM,
            after="/usr/bin/viterbi --version",
            slow="needs root",
        ),
        Rule("out/forecast", before=SERVE),
    ],
    "docs/load-testing.md": [
        Rule(
            "viterbi load",
            before=TWO_SERVERS,
            slow="takes over a minute",
        ),
        Rule("scripts/bench-service", not_run=LONG_SCRIPT),
    ],
    "docs/model-files.md": [Rule("{", before=SERVE)],
    "docs/operations.md": [
        Rule("docker build", not_run=DOCKER),
        Rule("cd deploy", not_run="needs a Docker engine; check_manifests.py parses the file"),
        Rule("(umask", not_run="needs a cluster; check_manifests.py applies it to an API server"),
        Rule(
            "sqlite3",
            before=f"serve; {REGISTER}",
            after="viterbi delete weather; stop_servers",
            slow="needs sqlite3",
        ),
        Rule("rm", after=f"{RESTORED}; stop_servers", slow="needs sqlite3"),
        Rule(
            "pg_dump",
            before=f"export VITERBI_STORE=$POSTGRES_URL; serve; {REGISTER}",
            after=f"stop_servers; {EMPTY_DATABASE}",
            slow="needs PostgreSQL",
        ),
        Rule("psql", after=RESTORED, slow="needs PostgreSQL"),
    ],
    "docs/performance.md": [
        Rule("scripts/bench", not_run=LONG_SCRIPT),
        Rule("scripts/build engine-sweep", not_run="a benchmark of several minutes"),
    ],
    "docs/python.md": [
        Rule(
            "pip", before=FRESH_PYTHON, after="python -c 'import viterbi_client'", slow="needs PyPI"
        ),
        Rule("import", before=SERVE),
    ],
    "docs/server.md": [Rule("openssl", before=CERTIFICATE)],
}


def steps_of(page, *, slow):
    """The page's slow blocks, or its quick ones, each with its rule."""
    unused = list(RULES.get(page, []))
    steps = []
    for block in read_blocks(page):
        rule = next((rule for rule in unused if block.code.startswith(rule.start)), None)
        if rule:
            unused.remove(rule)
        steps.append((block, rule or Rule()))
    assert not unused, f"no block of {page} is left for {unused}"
    return [(block, rule) for block, rule in steps if not rule.not_run and bool(rule.slow) == slow]
